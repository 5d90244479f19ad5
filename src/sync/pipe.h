// How much to ask of one peer at a time.
#pragma once

#include <algorithm>
#include <optional>

#include "core/bytes.h"
#include "core/clock.h"

namespace patchfs {

// The window grows until answers come late, which means that they queue. So it fills a link of any
// length and rate, and what a reader waits for is never far behind.
class Pipe {
 public:
  [[nodiscard]] std::size_t window_bytes() const { return window_bytes_; }
  [[nodiscard]] double load() const {
    return static_cast<double>(flying_bytes_) / static_cast<double>(window_bytes_);
  }
  [[nodiscard]] Duration quickest() const { return quickest_.value_or(Duration{}); }

  void add(std::size_t bytes) { flying_bytes_ += bytes; }
  void remove(std::size_t bytes) { flying_bytes_ -= bytes; }

  // Before `remove`.
  void note_answer(std::size_t bytes, Duration latency) {
    quickest_ = std::min(quickest_.value_or(latency), latency);
    if (latency > 2 * *quickest_ + kQueueTime) {
      window_bytes_ = std::max(window_bytes_, kMinBytes + bytes / 2) - bytes / 2;
    } else if (load() >= 0.5) {
      window_bytes_ += bytes;
    }
  }

 private:
  static constexpr std::size_t kMinBytes = 256 * kKiB;
  static constexpr Duration kQueueTime = std::chrono::milliseconds(150);

  std::size_t window_bytes_ = 4 * kMinBytes;
  std::size_t flying_bytes_ = 0;
  std::optional<Duration> quickest_;
};

}  // namespace patchfs
