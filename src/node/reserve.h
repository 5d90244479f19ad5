#pragma once

#include "core/bytes.h"

namespace patchfs {

// New data stops this far short of a full disk, which leaves room to delete, promise and compact.
inline std::uint64_t reserve_of(std::uint64_t total_bytes) {
  return std::min<std::uint64_t>(total_bytes / 4, 1024 * kMiB);
}

// What a patch can cost on disk, with the pages that it dirties, once it is held and once shown.
constexpr std::uint64_t kRowsPerWireByte = 16;
constexpr std::uint64_t kRowBytesPerPatch = 16 * kKiB;

}  // namespace patchfs
