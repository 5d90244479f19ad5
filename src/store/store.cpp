#include "store/store.h"

namespace patchfs {

const WriteSet& Store::freeze() {
  PATCHFS_ASSERT(frozen_.writes().memory_bytes == 0);
  frozen_.absorb(open_.take());
  return frozen_.writes();
}

void Store::thaw() {
  database_.refresh();
  frozen_.take();
}

}  // namespace patchfs
