#include "core/clock.h"

#include <ctime>

namespace patchfs {

Instant SystemClock::now() const { return std::chrono::steady_clock::now(); }

Time SystemClock::wall() const {
  timespec time{};
  clock_gettime(CLOCK_REALTIME, &time);
  return {time.tv_sec, static_cast<std::uint32_t>(time.tv_nsec)};
}

}  // namespace patchfs
