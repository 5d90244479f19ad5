// The node's side of the rows about single chunks.
#pragma once

#include <optional>
#include <vector>

#include "chunks/chunk_rows.h"
#include "store/buffer.h"

namespace patchfs {

class ChunkIndex {
 public:
  explicit ChunkIndex(Buffer& rows);

  [[nodiscard]] std::optional<ChunkLocation> locate(const ChunkId& id) const;
  void set_location(const ChunkId& id, const ChunkLocation& at);
  void erase_location(const ChunkId& id, const ChunkLocation& at);

  [[nodiscard]] std::uint64_t references(const ChunkId& id) const;
  void set_references(const ChunkId& id, std::uint64_t count);

  void set_garbage(const ChunkId& id, bool garbage);
  void set_missing(const ChunkId& id, bool missing);
  [[nodiscard]] bool is_missing(const ChunkId& id) const {
    return rows_.get(Table::missing, view(id)).has_value();
  }
  [[nodiscard]] std::uint64_t missing_count() const { return missing_count_; }

  // The chunks that have rows in `table` (chunks, garbage or missing), from the first after
  // `after`.
  [[nodiscard]] std::vector<ChunkId> list(Table table, const std::optional<ChunkId>& after,
                                          std::size_t limit) const;

  struct Placed {
    ChunkId id;
    ChunkLocation at;
  };
  // The first chunk that lies in `segment` at or after `offset`.
  [[nodiscard]] std::optional<Placed> first_in(SegmentId segment, std::uint64_t offset) const;

 private:
  bool set_member(Table table, const ChunkId& id, bool member);  // True if that is a change.

  Buffer& rows_;
  std::uint64_t missing_count_;
};

}  // namespace patchfs
