#include "node/collector.h"

#include <algorithm>

#include "tree/graves.h"

namespace patchfs {
namespace {

constexpr Duration kPatience = std::chrono::minutes(1);  // With the node whose turn it is.

}  // namespace

Collector::Collector(Queue& queue, const Logs& logs, const Clock& clock, const Tuning& tuning)
    : queue_(queue), logs_(logs), clock_(clock), tuning_(tuning) {}

std::optional<Stamp> Collector::oldest_grave(const Stamp& through) const {
  return first_grave(queue_.tree(), emptied_, through);
}

bool Collector::has_graves() const { return oldest_grave(kEndOfTime).has_value(); }

// False if nothing was left. The range ends at a grave, since history takes that for the time of
// death; and before a snapshot, which would keep what died before it.
bool Collector::collect_some(const Stamp& collectable) {
  Stamp through;
  std::size_t graves = 0;
  const Archive::Cuts& cuts = queue_.archive().cuts();
  scan_graves(queue_.tree(), emptied_, collectable, [&](const Stamp& stamp, Id /*id*/) {
    if (graves > 0 && std::any_of(cuts.upper_bound(through), cuts.upper_bound(stamp),
                                  [](const auto& each) { return each.second.is_snapshot; }))
      return false;
    through = stamp;
    return ++graves < tuning_.graves_per_patch;
  });
  if (graves == 0) return false;
  queue_.issue(Collect{emptied_, through}, clock_.wall());
  if (!oldest_grave(through)) emptied_ = through;
  return true;
}

Instant Collector::tick(const Stamp& collectable) {
  const Instant now = clock_.now();
  if (!collecting_ && now >= due_) {
    due_ = now + tuning_.collect_delay;

    const std::optional<Stamp> oldest = oldest_grave(collectable);
    if (!oldest) emptied_ = std::max(emptied_, collectable);
    if (std::exchange(waiting_grave_, oldest) != oldest) waiting_since_ = now;
    collecting_ =
        oldest && (logs_.heir_of(oldest->node) == logs_.self() || now - waiting_since_ > kPatience);
  }
  collecting_ = collecting_ && collect_some(collectable);
  return collecting_ ? now : due_;
}

}  // namespace patchfs
