// The keys and values of the chunks' tables. Numbers are big-endian.
//
//   chunks    id, 'l'               segment, offset, length, unreadable
//             id, 'r'               count of references, if it is not zero
//   segments  'f', segment          bytes of the chunks that were forgotten there
//             'w', segment          size, bytes of the chunks placed there and not moved out
//             'x', segment, offset  id of the chunk that lies there
//   garbage   id                    (empty)
//   missing   id                    (empty)
//   meta      "missing-chunks"      number of rows in `missing`
//
// The node's thread goes on writing rows while a commit runs, and cannot see those that the
// committing thread adds. So no row has two writers at once: 'r' and 'f' are the node's alone, and
// it leaves 'l', 'x' and 'w' alone while their chunk or segment is part of a commit.
#pragma once

#include <cstdint>
#include <optional>

#include "chunks/segments.h"
#include "core/ids.h"

namespace patchfs {

struct ChunkLocation {
  SegmentId segment{};
  std::uint64_t offset = 0;
  std::uint32_t length = 0;
  // The disk would not read it. It is not held, but it stays until there is another copy.
  bool unreadable = false;

  [[nodiscard]] Depot::Range range() const { return {segment, offset, length}; }
};

// What the committing thread has done to a segment.
struct SegmentFill {
  std::uint64_t size_bytes = 0;
  std::uint64_t placed_bytes = 0;
};

// A segment starts with this, kStoreFormat and its id. Sealed chunks follow, back to back.
constexpr ByteView kSegmentMagic = "PatchSeg";
constexpr std::size_t kSegmentHeaderBytes = 20;

namespace chunk_rows {

enum class Tag : std::uint8_t {
  location = 'l',
  references = 'r',
  forgotten = 'f',
  fill = 'w',
  content = 'x',  // Sorts last, so that new chunks are appended to the table.
};

constexpr ByteView kMissingCountKey = "missing-chunks";

inline Bytes location_key(const ChunkId& id) { return make_key(id, Tag::location); }
inline Bytes references_key(const ChunkId& id) { return make_key(id, Tag::references); }
inline Bytes forgotten_key(SegmentId segment) { return make_key(Tag::forgotten, segment); }
inline Bytes fill_key(SegmentId segment) { return make_key(Tag::fill, segment); }
inline Bytes content_key(SegmentId segment, std::uint64_t offset) {
  return make_key(Tag::content, segment, offset);
}

template <class... Parts>
void parse(ByteView bytes, Parts&... parts) {
  if (bytes.size() != (sizeof(Parts) + ...)) throw StoreDamaged("a chunk's row does not decode");
  (take(bytes, parts), ...);
}

inline Bytes value_of(const ChunkLocation& at) {
  return make_key(at.segment, at.offset, at.length, static_cast<std::uint8_t>(at.unreadable));
}
inline Bytes value_of(const SegmentFill& fill) {
  return make_key(fill.size_bytes, fill.placed_bytes);
}

// A row that is not there counts as zero.
inline std::uint64_t number_in(std::optional<ByteView> value) {
  std::uint64_t number = 0;
  if (value) parse(*value, number);
  return number;
}

}  // namespace chunk_rows
}  // namespace patchfs
