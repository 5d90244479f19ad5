// The chunks of this node's patches that are not yet safe on servers.
#pragma once

#include "cache/cache_rows.h"
#include "chunks/chunk_store.h"

namespace patchfs {

class Unsent {
 public:
  Unsent(Buffer& rows, ChunkStore& chunks);

  // Keeps it until patch `number` is safe. Does nothing if it is not here.
  void add(const Portion& portion, std::uint64_t number);
  std::optional<std::uint64_t> remove(const ChunkId& chunk);  // Returns its patch.
  // Lets go of a slice of those through patch `number`. False if there were none.
  bool release(std::uint64_t number);

  [[nodiscard]] bool contains(const ChunkId& chunk) const;
  [[nodiscard]] std::optional<std::uint64_t> first_patch() const;  // That has any.
  [[nodiscard]] std::vector<ChunkId> of_patch(std::uint64_t number) const;
  [[nodiscard]] std::uint64_t bytes() const { return bytes_; }

 private:
  [[nodiscard]] std::optional<Row> first_through(std::uint64_t number) const;
  void set_bytes(std::uint64_t bytes);

  Buffer& rows_;
  ChunkStore& chunks_;
  std::uint64_t bytes_ = 0;
  std::uint64_t released_ = 0;  // No row has a number through this.
};

}  // namespace patchfs
