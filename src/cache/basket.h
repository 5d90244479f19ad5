// Chunks that are wanted here, each until it has come or no peer has it.
#pragma once

#include <deque>

#include "cache/cache_rows.h"
#include "sync/fetcher.h"

namespace patchfs {

// Where chunks come from, and how many more there is room for.
struct Supply {
  const ChunkStore& chunks;
  Fetcher& fetcher;
  std::uint64_t room_bytes = 0;

  [[nodiscard]] bool takes_more() const {
    if (Depot* depot = chunks.depot()) return depot->outlook().room_bytes > 0;
    return fetcher.has_room() && fetcher.wanted_bytes() < room_bytes;
  }
};

// It asks only for what can be sent at once, so whichever basket is tended first goes first.
class Basket {
 public:
  void add(const Portion& portion) { waiting_.push_back(portion); }
  void tend(const Supply& supply);

  [[nodiscard]] bool has_unasked() const { return !waiting_.empty(); }
  [[nodiscard]] bool is_empty() const { return waiting_.empty() && asked_.empty(); }
  [[nodiscard]] std::uint64_t arrived_bytes() const { return arrived_bytes_; }
  [[nodiscard]] std::uint64_t lost_bytes() const { return lost_bytes_; }

 private:
  std::deque<Portion> waiting_;
  std::deque<Portion> asked_;
  std::uint64_t arrived_bytes_ = 0;
  std::uint64_t lost_bytes_ = 0;
};

}  // namespace patchfs
