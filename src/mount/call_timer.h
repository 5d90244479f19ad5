// How long the kernel waits for its answers.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <functional>

#include "core/clock.h"
#include "mount/message.h"

namespace patchfs {

class CallTimer {
 public:
  using Observer = std::function<void(std::string_view call, Duration took)>;

  explicit CallTimer(const Clock& clock) : clock_(clock) {}

  void set_observer(Observer observer) {  // Without one, nothing is timed.
    observer_ = std::move(observer);
    begun_.clear();
  }

  void begin(Message message) {
    if (observer_ && !message.is_housekeeping())
      begun_[message.id()] = {message.call(), clock_.now()};
  }

  void end(std::uint64_t id) {
    if (begun_.empty()) return;
    if (const auto call = begun_.extract(id))
      observer_(call.mapped().first, clock_.now() - call.mapped().second);
  }

 private:
  const Clock& clock_;
  Observer observer_;
  absl::flat_hash_map<std::uint64_t, std::pair<std::string_view, Instant>> begun_;
};

}  // namespace patchfs
