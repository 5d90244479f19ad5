// Time, which is handed to a node so that the simulator can make it up.
#pragma once

#include <chrono>
#include <compare>
#include <cstdint>

#include "core/bytes.h"

namespace patchfs {

using Duration = std::chrono::nanoseconds;
using Instant = std::chrono::steady_clock::time_point;

// A calendar time, as in a file's attributes. It may lie before 1970.
struct Time {
  static constexpr std::size_t kBytes = 12;

  std::int64_t seconds = 0;
  std::uint32_t nanoseconds = 0;

  auto operator<=>(const Time&) const = default;
};

inline void put(Bytes& out, Time time) {
  put(out, static_cast<std::uint64_t>(time.seconds));
  put(out, time.nanoseconds);
}
inline void take(ByteView& in, Time& time) {
  std::uint64_t seconds = 0;
  take(in, seconds);
  take(in, time.nanoseconds);
  time.seconds = static_cast<std::int64_t>(seconds);
}

class Clock {
 public:
  virtual ~Clock() = default;
  [[nodiscard]] virtual Instant now() const = 0;  // Never decreases. For timeouts.
  [[nodiscard]] virtual Time wall() const = 0;    // May be wrong by years, and jump.
};

class SystemClock final : public Clock {
 public:
  [[nodiscard]] Instant now() const override;
  [[nodiscard]] Time wall() const override;
};

}  // namespace patchfs
