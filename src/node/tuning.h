// Sizes and delays that change speed and memory, never outcomes. The simulator shrinks them to
// force rare paths.
#pragma once

#include "chunks/chunk_store.h"
#include "queue/tuning.h"
#include "sync/tuning.h"
#include "volume/tuning.h"

namespace patchfs {

struct Tuning {
  // Writers wait while this much is ready to commit. Chunks that are sealed early take as much
  // again.
  std::size_t buffer_bytes = 32 * kMiB;
  Duration commit_delay = std::chrono::milliseconds(1);        // When the disk is idle.
  Duration max_commit_delay = std::chrono::milliseconds(200);  // When it is busy.
  // A depot gets a segment that is not full after it was idle, or open, for this long.
  Duration segment_idleness = std::chrono::seconds(5);
  Duration segment_age = std::chrono::minutes(5);
  Duration collect_delay = std::chrono::seconds(2);
  Duration thinning_age = std::chrono::minutes(10);  // From which history has a state a minute.
  // So that its footprint fits a page. LMDB finds no run of free pages for a longer value in a file
  // that has been full, and would grow until the disk is.
  std::size_t graves_per_patch = 12;
  ChunkTuning chunks;
  QueueTuning queue;
  SyncTuning sync;
  VolumeTuning volume;
};

}  // namespace patchfs
