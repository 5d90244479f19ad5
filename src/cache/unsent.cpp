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

void Unsent::add(const Portion& portion, std::uint64_t number) {
  if (!chunks_.holds(portion.chunk)) return;
  std::uint64_t others = bytes_;
  Bytes key = make_key(CacheRow::owed, portion.chunk);
  if (const std::optional<ByteView> last = rows_.get(Table::cache, key)) {
    Bytes earlier = make_key(CacheRow::unsent, *last, portion.chunk);
    const std::optional<ByteView> counted = rows_.get(Table::cache, earlier);
    if (!counted) throw StoreDamaged("an unsent chunk has lost a row");
    others -= key_part<std::uint32_t>(*counted);
    rows_.erase(Table::cache, std::move(earlier));
  }
  rows_.put(Table::cache, std::move(key), make_key(number));
  rows_.put(Table::cache, make_key(CacheRow::unsent, number, portion.chunk),
            make_key(portion.bytes));
  released_ = std::min(released_, number - 1);
  set_bytes(others + portion.bytes);
}

bool Unsent::release(std::uint64_t number) {
  std::size_t count = 0;
  for (; count < kSliceChunks && released_ < number; ++count) {
    const auto row = rows_.first(Table::cache, make_key(CacheRow::unsent, released_ + 1),
                                 make_key(CacheRow::unsent, number + 1));
    if (!row) {
      released_ = number;
      break;
    }
    Bytes key(row->key);
    released_ = key_part<std::uint64_t>(key, 1) - 1;
    const auto chunk = key_part<ChunkId>(key, 1 + sizeof number);
    set_bytes(bytes_ - key_part<std::uint32_t>(row->value));
    rows_.erase(Table::cache, std::move(key));
    rows_.erase(Table::cache, make_key(CacheRow::owed, chunk));
    chunks_.reconsider(chunk);
  }
  return count > 0;
}

}  // namespace patchfs
