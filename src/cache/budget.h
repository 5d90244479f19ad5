// How a cache's size is shared out.
#pragma once

#include <algorithm>

#include "core/bytes.h"

namespace patchfs {

constexpr std::uint64_t kDefaultCacheBytes = 10 * 1024 * kMiB;
constexpr std::uint64_t kMinCacheBytes = 16 * kMiB;

struct Budget {
  std::uint64_t size_bytes = 0;

  // No write or fetch begins above this. The rest is for those that are under way.
  [[nodiscard]] std::uint64_t ceiling() const {
    return size_bytes - std::min<std::uint64_t>(size_bytes / 8, 4 * kMiB);
  }
  // Eviction works down to this.
  [[nodiscard]] std::uint64_t line() const { return ceiling() - ceiling() / 32; }
  // For pinned and unsent bytes together. What is left keeps reading fast.
  [[nodiscard]] std::uint64_t kept() const { return ceiling() - ceiling() / 12; }
  [[nodiscard]] std::uint64_t pinned() const { return ceiling() - ceiling() / 7; }
  [[nodiscard]] std::uint64_t segment() const { return size_bytes / 64; }
};

}  // namespace patchfs
