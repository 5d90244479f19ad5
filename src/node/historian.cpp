#include "node/historian.h"

#include <algorithm>

namespace patchfs {
namespace {

constexpr int kStepsPerWindow = 64;
constexpr int kStepsPerThinning = 4;
constexpr std::size_t kGapsPerPatch = 256;
constexpr int kRestPerPass = 4;

}  // namespace

Historian::Historian(Buffer& rows, const Queue& queue, const Clock& clock, const Tuning& tuning)
    : queue_(queue),
      clock_(clock),
      tuning_(tuning),
      window_(rows, "ages", kStepsPerWindow, clock),
      thinning_(rows, "thinning", kStepsPerThinning, clock) {}

// A cut's state ended at its stamp, so its age counts from there.
std::optional<Forget> Historian::expire() {
  const Archive::Cuts& cuts = queue_.archive().cuts();
  if (cuts.empty()) return std::nullopt;
  const Stamp& newest = std::max(cuts.rbegin()->first, queue_.archive().last_change());
  const Stamp& old = window_.advance(newest, queue_.settings().history());
  const Stamp& thin = thinning_.advance(newest, tuning_.thinning_age);
  const Stamp forgotten = std::exchange(forgotten_, old);
  const auto ends = [&](const auto& each) {
    const auto& [stamp, cut] = each;
    const Stamp& end = std::max(stamp, cut.kept_through);
    return cut.is_in_history() && end > forgotten && end <= old;
  };
  const auto is_fleeting = [](const auto& each) {
    return each.second.is_in_history() && !each.second.is_lasting;
  };
  Forget forget;
  if (std::any_of(cuts.begin(), cuts.upper_bound(old), ends)) forget.through = old;
  if (const Stamp& after = std::max(thinned_, old);
      after < thin && std::any_of(cuts.upper_bound(after), cuts.upper_bound(thin), is_fleeting))
    std::tie(forget.thin_after, forget.thin_through) = std::tie(thinned_, thin);
  thinned_ = thin;
  return forget == Forget{} ? std::nullopt : std::optional(forget);
}

std::optional<Forget> Historian::tick(absl::FunctionRef<bool()> is_cramped) {
  const Instant now = clock_.now();
  if (yield_ && !yield_->advance()) {
    gaps_ = yield_->gaps();
    yield_.reset();
    rested_ = now + kRestPerPass * (now - yield_began_);
  }
  if (!gaps_.empty()) {
    Forget forget;
    for (; !gaps_.empty() && forget.gaps.size() < kGapsPerPatch; gaps_.pop_back())
      forget.gaps.push_back(gaps_.back());
    yielded_ = present_moment(queue_);
    return forget;
  }
  if (yield_ || now < due_) return std::nullopt;
  due_ = now + tuning_.collect_delay / 2;

  // A pass must see the gaps of the one before.
  const RecordSummary& record = queue_.state().record;
  if (now >= rested_ && record.settled >= yielded_ && record.patches != yielded_at_patches_ &&
      is_cramped()) {
    yield_.emplace(queue_, forgotten_);
    yield_began_ = now;
    yielded_at_patches_ = record.patches;
  }
  return expire();
}

}  // namespace patchfs
