#include "store/memory_database.h"

#include <utility>

namespace patchfs {

std::optional<ByteView> MemoryDatabase::get(Table table, ByteView key) const {
  const auto& rows = tables_[index_of(table)];
  const auto row = rows.find(key);
  if (row == rows.end()) return std::nullopt;
  return row->second;
}

std::optional<Row> MemoryDatabase::first(Table table, ByteView from, ByteView until) const {
  const auto& rows = tables_[index_of(table)];
  const auto row = rows.lower_bound(from);
  if (row == rows.end() || (!until.empty() && row->first >= until)) return std::nullopt;
  return Row{row->first, row->second};
}

Result<void> MemoryDatabase::commit(std::initializer_list<const WriteSet*> sets) {
  for (const WriteSet* set : sets) {
    for (std::size_t table = 0; table < kTableCount; ++table) {
      for (const auto& [key, value] : set->tables[table]) {
        committed_.set(static_cast<Table>(table), key, value);
      }
    }
  }
  return {};
}

void MemoryDatabase::refresh() {
  WriteSet committed = std::exchange(committed_, {});
  for (std::size_t table = 0; table < kTableCount; ++table) {
    for (auto& [key, value] : committed.tables[table]) {
      if (value) {
        tables_[table].insert_or_assign(key, *std::move(value));
      } else {
        tables_[table].erase(key);
      }
    }
  }
}

}  // namespace patchfs
