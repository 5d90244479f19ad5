#include "sim/timeline.h"

#include <algorithm>
#include <tuple>

namespace patchfs::sim {

using namespace std::chrono_literals;

bool Timeline::is_later(const Event& one, const Event& other) {
  return std::tie(one.when, one.order) > std::tie(other.when, other.order);
}

void Timeline::at(Instant when, std::function<void()> action) {
  heap_.push_back({std::max(when, now_), added_++, std::move(action)});
  std::ranges::push_heap(heap_, is_later);
}

void Timeline::run_for(Duration span) {
  const Instant end = now_ + span;
  while (!heap_.empty() && heap_.front().when <= end) {
    std::ranges::pop_heap(heap_, is_later);
    const Event event = std::move(heap_.back());
    heap_.pop_back();
    now_ = event.when;
    event.action();
  }
  now_ = end;
}

bool Timeline::run_until(absl::FunctionRef<bool()> done, Duration patience) {
  const Instant deadline = now_ + patience;
  for (Duration stride = 500us; !done(); stride = std::min<Duration>(2 * stride, 100ms)) {
    if (now_ >= deadline) return false;
    run_for(stride);
  }
  return true;
}

}  // namespace patchfs::sim
