// Decides what history lets go of.
#pragma once

#include "node/ages.h"
#include "node/tuning.h"
#include "node/yield.h"

namespace patchfs {

// One server does that for all, by Forget patches. While it is away nothing retires, so no other
// could do more.
class Historian {
 public:
  Historian(Buffer& rows, const Queue& queue, const Clock& clock, const Tuning& tuning);

  // What to issue now, if anything. `is_cramped` says whether some server's disk runs short.
  std::optional<Forget> tick(absl::FunctionRef<bool()> is_cramped);
  [[nodiscard]] Instant wake() const { return yield_ || !gaps_.empty() ? clock_.now() : due_; }

 private:
  std::optional<Forget> expire();

  const Queue& queue_;
  const Clock& clock_;
  const Tuning& tuning_;
  Ages window_;
  Ages thinning_;
  Stamp forgotten_;
  Stamp thinned_;
  Instant due_;

  std::optional<Yield> yield_;
  std::vector<Gap> gaps_;  // Yet to be issued.
  Stamp yielded_;          // Where the last pass issued its gaps.
  std::uint64_t yielded_at_patches_ = 0;
  Instant yield_began_;
  Instant rested_;
};

}  // namespace patchfs
