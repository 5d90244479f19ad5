#include "store/rows.h"

namespace patchfs {

void Rows::scan(Table table, ByteView from, ByteView until,
                absl::FunctionRef<bool(Row)> visit) const {
  // Copies, since either may be a view of a row, which dies when `visit` writes.
  Bytes next(from);
  const Bytes end(until);
  while (const std::optional<Row> row = first(table, next, end)) {
    next.assign(row->key).push_back('\0');
    if (!visit(*row)) return;
  }
}

}  // namespace patchfs
