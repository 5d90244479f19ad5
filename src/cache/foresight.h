// Has the chunks that readers are about to need opened on other threads.
#pragma once

#include "cache/read_ahead.h"
#include "volume/types.h"

namespace patchfs {

class Foresight {
 public:
  Foresight(const View& tree, ChunkStore& chunks, const Clock& clock, const ChunkTuning& tuning)
      : tree_(tree), chunks_(chunks), lead_bytes_(tuning.cache_bytes / 8), walk_ahead_(clock) {}

  // It comes after the reads, so that it works while their callers do. True if there is more to do
  // at once.
  bool tend(const std::vector<Reading>& readings);

 private:
  void note(const Reading& reading, bool is_miss);

  const View& tree_;
  ChunkStore& chunks_;
  std::uint64_t lead_bytes_;  // Of one reader.
  ReadAhead read_ahead_;
  WalkAhead walk_ahead_;
  std::uint64_t unprepared_reads_ = 0;
  std::uint64_t earned_bytes_ = 0;  // By foreseeing a walk. Reads at random earn nothing.
};

}  // namespace patchfs
