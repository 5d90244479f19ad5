// Virtual time: it passes only from one event to the next.
#pragma once

#include <absl/functional/function_ref.h>

#include <cstdint>
#include <functional>
#include <vector>

#include "core/clock.h"

namespace patchfs::sim {

// Events of one instant run in the order in which they were added.
class Timeline {
 public:
  [[nodiscard]] Instant now() const { return now_; }
  [[nodiscard]] Duration elapsed() const { return now_ - kStart; }

  void at(Instant when, std::function<void()> action);
  void after(Duration delay, std::function<void()> action) { at(now_ + delay, std::move(action)); }

  void run_for(Duration span);
  // Asks `done` ever less often, down to ten times a second. False if `patience` ran out.
  [[nodiscard]] bool run_until(absl::FunctionRef<bool()> done, Duration patience);

 private:
  // A real steady clock does not start at zero either.
  static constexpr Instant kStart{std::chrono::hours(1)};

  struct Event {
    Instant when;
    std::uint64_t order = 0;
    std::function<void()> action;
  };
  static bool is_later(const Event& one, const Event& other);

  Instant now_ = kStart;
  std::uint64_t added_ = 0;
  std::vector<Event> heap_;
};

}  // namespace patchfs::sim
