#pragma once

#include "core/bytes.h"

namespace patchfs {

// New data stops this far short of a full disk, which leaves room to delete, promise and compact.
inline std::uint64_t reserve_of(std::uint64_t total_bytes) {
  return std::min<std::uint64_t>(total_bytes / 4, 1024 * kMiB);
}

}  // namespace patchfs
