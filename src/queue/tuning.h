#pragma once

#include "core/bytes.h"

namespace patchfs {

struct QueueTuning {
  std::size_t batch_bytes = 256 * kKiB;  // A log's batch is sealed at this many bytes of patches,
  std::size_t batch_data_bytes = 1 * kMiB;  // or of file data.
  std::size_t admit_patches = 2000;         // Shown at once, unless repairs are costly.
  std::size_t slice_patches = 100;          // Applied, retired or dropped between two calls.
};

}  // namespace patchfs
