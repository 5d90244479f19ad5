#pragma once

#include "core/bytes.h"
#include "core/clock.h"

namespace patchfs {

struct SyncTuning {
  std::size_t window_bytes = 48 * kMiB;  // In flight from all peers: 1 Gbit/s over 300 ms and more.
  std::size_t piece_bytes = 64 * kKiB;
  std::size_t copy_bytes = 256 * kKiB;  // Of the record, in one part for a newcomer.
  std::size_t fetch_chunks = 2048;      // Asked for at once, at most.
  Duration heartbeat = std::chrono::seconds(1);
  Duration silence = std::chrono::seconds(5);               // After which a peer counts as away.
  Duration promise_delay = std::chrono::milliseconds(250);  // For each 25 members.
  std::size_t max_dials = 16;  // With more members than this, a node dials only some.
  std::size_t far_dials = 4;   // Of those, how many are at other sites, while all is well.
};

}  // namespace patchfs
