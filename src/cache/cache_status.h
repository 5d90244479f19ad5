#pragma once

#include <cstdint>

namespace patchfs {

struct CacheStatus {
  std::uint64_t size_bytes = 0;
  std::uint64_t used_bytes = 0;
  std::uint64_t pinned_bytes = 0;
  std::uint64_t pinned_here_bytes = 0;
  std::uint64_t pin_limit_bytes = 0;
  std::uint64_t unsent_bytes = 0;
  // Since the start: the reads that found their bytes here, and those that had to wait.
  std::uint64_t hits = 0;
  std::uint64_t misses = 0;
  bool is_full = false;  // Of what it must keep, so new data is refused.
};

}  // namespace patchfs
