// Chooses what a cache lets go of.
#pragma once

#include "cache/pins.h"
#include "cache/unsent.h"

namespace patchfs {

// A hand goes round the segments, oldest first, and drops the chunks that were used once at most.
// Those that were used again are *hot*, and stay however much is read once. Only when they take
// more than their share does a round cool them, and drop those that were not used since the last.
class Evictor {
 public:
  Evictor(Buffer& rows, ChunkStore& chunks, Pins& pins, const Unsent& unsent)
      : rows_(rows), chunks_(chunks), pins_(pins), unsent_(unsent) {}

  void use(const ChunkId& chunk);
  void forget(const ChunkId& chunk);

  struct Shares {
    std::uint64_t hot_bytes = 0;
    std::uint64_t pinned_bytes = 0;  // Pinned chunks beyond this count as any others.
  };
  // Looks at one segment. False at the end of a round that dropped nothing. Requires: not stuck.
  bool step(const Shares& shares);
  // After such a round, if room is needed at any price.
  void try_harder();

  // Whole rounds have found nothing to drop. It looks again after `unstick`.
  [[nodiscard]] bool is_stuck() const { return barren_rounds_ >= kRoundsToCool; }
  [[nodiscard]] bool was_stuck() const { return was_stuck_; }  // And has dropped nothing since.
  void unstick() { barren_rounds_ = std::min(barren_rounds_, kRoundsToCool - 1); }

 private:
  enum class Heat : std::uint8_t { unused, used, cooled, hot };
  static constexpr int kRoundsToCool = 3;

  [[nodiscard]] Heat heat_of(const ChunkId& chunk) const;
  void set_heat(const ChunkId& chunk, Heat heat);
  bool stays(const ChunkStore::Placed& chunk, const Shares& shares);

  Buffer& rows_;
  ChunkStore& chunks_;
  Pins& pins_;
  const Unsent& unsent_;

  struct Round {
    SegmentId hand{};
    SegmentId last{};
    bool cools = false;
    bool has_dropped = false;
    Shares kept;
  };
  std::optional<Round> round_;
  bool must_cool_ = false;
  int barren_rounds_ = 0;
  bool was_stuck_ = false;
};

}  // namespace patchfs
