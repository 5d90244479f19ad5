#include "store/buffer.h"

#include <utility>

namespace patchfs {
namespace {

// A slot in a partly filled B-tree node, and the headers of two allocations.
constexpr std::size_t kOverheadBytes = 128;

std::size_t size_of(const std::optional<Bytes>& value) { return value ? value->size() : 0; }

}  // namespace

// NOLINTNEXTLINE(performance-unnecessary-value-param): try_emplace does move the key.
void WriteSet::set(Table table, Bytes key, std::optional<Bytes> value) {
  PATCHFS_ASSERT(!key.empty() && key.size() <= kMaxKeyBytes);
  const auto [change, inserted] = tables[index_of(table)].try_emplace(std::move(key));
  if (inserted) memory_bytes += kOverheadBytes + change->first.size();
  memory_bytes = memory_bytes + size_of(value) - size_of(change->second);
  change->second = std::move(value);
}

std::optional<ByteView> Buffer::get(Table table, ByteView key) const {
  const WriteSet::Changes& changes = writes_.tables[index_of(table)];
  const auto change = changes.find(key);
  if (change == changes.end()) return below_.get(table, key);
  if (!change->second) return std::nullopt;
  return *change->second;
}

std::optional<Row> Buffer::first(Table table, ByteView from, ByteView until) const {
  const WriteSet::Changes& changes = writes_.tables[index_of(table)];
  Bytes after_erased;
  for (auto change = changes.lower_bound(from); change != changes.end(); ++change) {
    const auto& [key, value] = *change;
    if (!until.empty() && key >= until) break;
    // Without this bound, each of our rows would walk again over a run of rows erased below.
    if (from != key) {
      if (const std::optional<Row> row = below_.first(table, from, key)) return row;
    }
    if (value) return Row{key, *value};
    after_erased.assign(key).push_back('\0');
    from = after_erased;
  }
  return below_.first(table, from, until);
}

void Buffer::put(Table table, Bytes key, Bytes value) {
  writes_.set(table, std::move(key), std::move(value));
}

void Buffer::erase(Table table, Bytes key) { writes_.set(table, std::move(key), std::nullopt); }

WriteSet Buffer::take() { return std::exchange(writes_, {}); }

void Buffer::absorb(WriteSet writes) {
  // The smaller set moves into the larger.
  const bool into_newer = writes.memory_bytes > writes_.memory_bytes;
  if (into_newer) std::swap(writes, writes_);
  for (std::size_t table = 0; table < kTableCount; ++table) {
    for (auto& [key, value] : writes.tables[table]) {
      if (into_newer && writes_.tables[table].contains(key)) continue;
      writes_.set(static_cast<Table>(table), key, std::move(value));
    }
  }
}

}  // namespace patchfs
