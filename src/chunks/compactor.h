// Gives space back in three stages, each in short steps: forget garbage, move the live chunks out
// of wasteful segments, drop the empty ones. It finds chunks by their rows and never parses a
// segment, so damage to one chunk cannot hide another.
#pragma once

#include <map>
#include <optional>

#include "chunks/holdings.h"

namespace patchfs {

class Compactor {
 public:
  Compactor(Holdings& holdings, const ChunkIndex& index, const SegmentLedger& ledger,
            SegmentLog& log, Segments& segments)
      : holdings_(holdings), index_(index), ledger_(ledger), log_(log), segments_(segments) {}

  bool step();  // False if there was nothing to do.
  void committed(SegmentLog::Moves moves);
  void search_again() {
    next_offsets_.clear();
    awaits_depot_ = false;
  }

 private:
  [[nodiscard]] std::size_t moved_bytes_per_commit() const { return log_.segment_bytes() / 2; }
  bool sweep_garbage();
  bool drop_empty_segments();
  bool move_live_chunks();
  bool move_from(SegmentId segment);
  [[nodiscard]] bool has_room_for(std::uint64_t live_bytes) const;

  Holdings& holdings_;
  const ChunkIndex& index_;
  const SegmentLedger& ledger_;
  SegmentLog& log_;
  Segments& segments_;

  std::optional<ChunkId> swept_through_;  // Set in the middle of a pass over the garbage.
  bool garbage_awaits_commit_ = false;
  bool sweep_again_ = false;

  std::map<SegmentId, std::uint64_t> next_offsets_;  // How far each was searched since the commit.
  unsigned failed_commits_ = 0;                      // In a row, of those that had moves.
  unsigned resting_steps_ = 0;
  bool awaits_depot_ = false;
};

}  // namespace patchfs
