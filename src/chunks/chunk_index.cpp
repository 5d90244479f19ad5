#include "chunks/chunk_index.h"

namespace patchfs {

using namespace chunk_rows;

ChunkIndex::ChunkIndex(Buffer& rows)
    : rows_(rows), missing_count_(number_in(rows.get(Table::meta, kMissingCountKey))) {}

std::optional<ChunkLocation> ChunkIndex::locate(const ChunkId& id) const {
  const std::optional<ByteView> value = rows_.get(Table::chunks, location_key(id));
  if (!value) return std::nullopt;
  ChunkLocation at;
  std::uint8_t unreadable = 0;
  parse(*value, at.segment, at.offset, at.length, unreadable);
  at.unreadable = unreadable != 0;
  return at;
}

void ChunkIndex::set_location(const ChunkId& id, const ChunkLocation& at) {
  rows_.put(Table::chunks, location_key(id), value_of(at));
}

void ChunkIndex::erase_location(const ChunkId& id, const ChunkLocation& at) {
  rows_.erase(Table::chunks, location_key(id));
  rows_.erase(Table::segments, content_key(at.segment, at.offset));
}

std::uint64_t ChunkIndex::references(const ChunkId& id) const {
  return number_in(rows_.get(Table::chunks, references_key(id)));
}

void ChunkIndex::set_references(const ChunkId& id, std::uint64_t count) {
  if (count == 0) {
    rows_.erase(Table::chunks, references_key(id));
  } else {
    rows_.put(Table::chunks, references_key(id), make_key(count));
  }
}

void ChunkIndex::set_garbage(const ChunkId& id, bool garbage) {
  set_member(Table::garbage, id, garbage);
}

void ChunkIndex::set_missing(const ChunkId& id, bool missing) {
  if (!set_member(Table::missing, id, missing)) return;
  missing_count_ = missing ? missing_count_ + 1 : missing_count_ - 1;
  rows_.put(Table::meta, Bytes(kMissingCountKey), make_key(missing_count_));
}

std::vector<ChunkId> ChunkIndex::list(Table table, const std::optional<ChunkId>& after,
                                      std::size_t limit) const {
  const auto past = [](const ChunkId& id) { return make_key(id, std::uint8_t{UINT8_MAX}); };
  std::vector<ChunkId> ids;
  for (Bytes from = after ? past(*after) : Bytes(); ids.size() < limit; from = past(ids.back())) {
    const std::optional<Row> row = rows_.first(table, from, {});
    if (!row) break;
    parse(row->key.substr(0, sizeof(ChunkId)), ids.emplace_back());
  }
  return ids;
}

std::optional<ChunkIndex::Placed> ChunkIndex::first_in(SegmentId segment,
                                                       std::uint64_t offset) const {
  const std::optional<Row> row =
      rows_.first(Table::segments, content_key(segment, offset), content_key(segment, UINT64_MAX));
  if (!row) return std::nullopt;
  ChunkId id{};
  parse(row->value, id);
  const std::optional<ChunkLocation> at = locate(id);
  if (!at || content_key(at->segment, at->offset) != row->key) {
    throw StoreDamaged("a segment lists a chunk that does not lie in it");
  }
  return Placed{id, *at};
}

bool ChunkIndex::set_member(Table table, const ChunkId& id, bool member) {
  if (rows_.get(table, view(id)).has_value() == member) return false;
  if (member) {
    rows_.put(table, make_key(id), {});
  } else {
    rows_.erase(table, make_key(id));
  }
  return true;
}

}  // namespace patchfs
