#include "tree/view.h"

namespace patchfs {

std::optional<ByteView> MemoryTree::get(ByteView key) const {
  const auto row = rows_.find(key);
  if (row == rows_.end()) return std::nullopt;
  return row->second;
}

void MemoryTree::scan(ByteView from, ByteView until, absl::FunctionRef<bool(Row)> visit) const {
  for (auto row = rows_.lower_bound(from); row != rows_.end(); ++row) {
    if (!until.empty() && row->first >= until) return;
    if (!visit({row->first, row->second})) return;
  }
}

void MemoryTree::put(Bytes key, Bytes value) {
  rows_.insert_or_assign(std::move(key), std::move(value));
}

void MemoryTree::erase(Bytes key) { rows_.erase(key); }

}  // namespace patchfs
