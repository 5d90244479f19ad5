// Chunks that are wanted here, each until it has come or no peer has it.
#pragma once

#include <deque>

#include "cache/cache_rows.h"
#include "sync/fetcher.h"

namespace patchfs {

// Makes chunks ready for readers.
class Provider {
 public:
  virtual ~Provider() = default;
  [[nodiscard]] virtual bool has(const ChunkId& chunk) const = 0;
  // False if it takes no more for now.
  [[nodiscard]] virtual bool ask(const Portion& portion) const = 0;
  [[nodiscard]] virtual bool is_asked(const ChunkId& chunk) const = 0;
  [[nodiscard]] virtual bool is_lost(const ChunkId& chunk) const = 0;  // Asking again is no use.
};

// Brings them from peers or a depot, as far as there is room.
class Supply final : public Provider {
 public:
  Supply(const ChunkStore& chunks, Fetcher& fetcher, std::uint64_t room_bytes = 0)
      : chunks_(chunks), fetcher_(fetcher), room_bytes_(room_bytes) {}

  [[nodiscard]] bool has(const ChunkId& chunk) const override {
    return chunks_.reach(chunk) == Reach::here;
  }
  [[nodiscard]] bool ask(const Portion& portion) const override;
  [[nodiscard]] bool is_asked(const ChunkId& chunk) const override {
    return fetcher_.is_asked(chunk);
  }
  [[nodiscard]] bool is_lost(const ChunkId& chunk) const override {
    return fetcher_.is_lost(chunk);
  }

  [[nodiscard]] const ChunkStore& chunks() const { return chunks_; }
  [[nodiscard]] bool has_room() const { return room_bytes_ > 0; }

 private:
  const ChunkStore& chunks_;
  Fetcher& fetcher_;
  std::uint64_t room_bytes_;
};

// It asks only for what can be sent at once, so whichever basket is tended first goes first.
class Basket {
 public:
  void add(const Portion& portion) { waiting_.push_back(portion); }
  void tend(const Provider& provider);
  // Those that it has not asked for. Requires: they are of one file, and in order.
  void drop_before(std::uint64_t offset);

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
