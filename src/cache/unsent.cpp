#include "cache/unsent.h"

namespace patchfs {
namespace {

constexpr std::size_t kSliceChunks = 256;

}  // namespace

Unsent::Unsent(Buffer& rows, ChunkStore& chunks) : rows_(rows), chunks_(chunks) {
  if (const auto sum = rows.get(Table::cache, make_key(CacheRow::account)))
    bytes_ = key_part<std::uint64_t>(*sum);
}

void Unsent::set_bytes(std::uint64_t bytes) {
  bytes_ = bytes;
  rows_.put(Table::cache, make_key(CacheRow::account), make_key(bytes));
}

bool Unsent::contains(const ChunkId& chunk) const {
  return bytes_ > 0 && rows_.get(Table::cache, make_key(CacheRow::owed, chunk));
}

std::optional<std::uint64_t> Unsent::remove(const ChunkId& chunk) {
  Bytes key = make_key(CacheRow::owed, chunk);
  const std::optional<ByteView> value = rows_.get(Table::cache, key);
  if (!value) return std::nullopt;
  const auto number = key_part<std::uint64_t>(*value);
  Bytes entry = make_key(CacheRow::unsent, number, chunk);
  const std::optional<ByteView> counted = rows_.get(Table::cache, entry);
  if (!counted) throw StoreDamaged("an unsent chunk has lost a row");
  set_bytes(bytes_ - key_part<std::uint32_t>(*counted));
  rows_.erase(Table::cache, std::move(entry));
  rows_.erase(Table::cache, std::move(key));
  return number;
}

std::vector<ChunkId> Unsent::of_patch(std::uint64_t number) const {
  const Bytes prefix = make_key(CacheRow::unsent, number);
  std::vector<ChunkId> chunks;
  rows_.scan(Table::cache, prefix, end_of_prefix(prefix), [&](Row row) {
    chunks.push_back(key_part<ChunkId>(row.key, prefix.size()));
    return true;
  });
  return chunks;
}

void Unsent::add(const Portion& portion, std::uint64_t number) {
  if (!chunks_.holds(portion.chunk)) return;
  remove(portion.chunk);
  rows_.put(Table::cache, make_key(CacheRow::owed, portion.chunk), make_key(number));
  rows_.put(Table::cache, make_key(CacheRow::unsent, number, portion.chunk),
            make_key(portion.bytes));
  set_bytes(bytes_ + portion.bytes);
}

std::optional<Row> Unsent::first_through(std::uint64_t number) const {
  if (bytes_ == 0 || number <= released_) return std::nullopt;
  return rows_.first(Table::cache, make_key(CacheRow::unsent, released_ + 1),
                     end_of_prefix(make_key(CacheRow::unsent, number)));
}

std::optional<std::uint64_t> Unsent::first_patch() const {
  const std::optional<Row> row = first_through(INT64_MAX);
  return row ? std::optional(key_part<std::uint64_t>(row->key, 1)) : std::nullopt;
}

bool Unsent::release(std::uint64_t number) {
  for (std::size_t count = 0; count < kSliceChunks; ++count) {
    const std::optional<Row> row = first_through(number);
    if (!row) {
      released_ = std::max(released_, number);
      return count > 0;
    }
    released_ = key_part<std::uint64_t>(row->key, 1) - 1;
    const auto chunk = key_part<ChunkId>(row->key, 1 + sizeof number);
    if (!contains(chunk)) throw StoreDamaged("an unsent chunk has lost a row");
    remove(chunk);
    chunks_.reconsider(chunk);
  }
  return true;
}

}  // namespace patchfs
