// Whether the loop should stay awake for the mount's next call.
#pragma once

#include <algorithm>
#include <utility>

#include "core/clock.h"

namespace patchfs {

// Waking a thread on an idle core costs more than most calls do, and a busy program makes its next
// call within microseconds. But waiting awake may also keep that very program off the core. So each
// vigil in vain doubles the number of chances that are let pass.
class Vigil {
 public:
  static constexpr Duration kLength = std::chrono::microseconds(100);

  void note_call() { has_served_ = true; }
  [[nodiscard]] bool is_due() { return std::exchange(has_served_, false) && --to_skip_ < 0; }
  void ended(bool in_vain) {
    to_skip_ = in_vain ? penalty_ : 0;
    penalty_ = in_vain ? std::min(2 * penalty_ + 1, kMaxPenalty) : penalty_ / 2;
  }

 private:
  static constexpr int kMaxPenalty = 64;

  bool has_served_ = false;
  int to_skip_ = 0;
  int penalty_ = 0;
};

}  // namespace patchfs
