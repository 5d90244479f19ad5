#pragma once

#include "core/bytes.h"
#include "core/clock.h"

namespace patchfs {

struct VolumeTuning {
  std::size_t chunk_bytes = 64 * kKiB;  // On average. A power of two, from 16 to 64 KiB.
  std::size_t tiny_bytes = 128;         // Up to this many ride in the patch.
  std::size_t join_bytes = 1 * kMiB;  // Adjacent writes are joined into one patch up to this size,
  Duration join_delay = std::chrono::milliseconds(100);  // and for this long.
  // So are writes to this many places apart. More would make a footprint longer than a page.
  std::size_t join_runs = 32;
  std::size_t compare_bytes = 1 * kMiB;  // Of a copy and its winner, between two calls.
  Duration token_patience = std::chrono::seconds(2);      // Of a lock that does not block.
  Duration token_tenure = std::chrono::milliseconds(25);  // For which a token stays, at least.
  Duration token_idleness = std::chrono::seconds(10);     // After which a cache returns one.
};

}  // namespace patchfs
