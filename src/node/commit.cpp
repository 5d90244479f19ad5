#include "node/commit.h"

namespace patchfs {

Result<void> Commit::run() const {
  const Result<WriteSet> locations = write_chunks(*chunks);
  PATCHFS_TRY(locations);
  PATCHFS_TRY(database->commit({rows, &*locations}));
  drop_segments(*chunks);
  return {};
}

}  // namespace patchfs
