#include "node/collector.h"

#include "tree/graves.h"

namespace patchfs {
namespace {

// The row holds, for each age, its stamp and the nanoseconds that had passed when it was saved.
constexpr ByteView kAgesKey = "ages";
constexpr int kAgesPerWindow = 64;
constexpr Duration kSaveInterval = std::chrono::minutes(5);  // A stop forgets no more than this.
constexpr Duration kPatience = std::chrono::minutes(1);      // With the node whose turn it is.
constexpr std::uint64_t kMaxHistorySeconds = std::chrono::seconds(std::chrono::years(100)).count();

}  // namespace

Collector::Collector(Buffer& rows, Queue& queue, const Logs& logs, const Clock& clock,
                     const Tuning& tuning)
    : rows_(rows),
      queue_(queue),
      logs_(logs),
      clock_(clock),
      tuning_(tuning),
      ages_saved_(clock.now()) {
  ByteView saved = rows.get(Table::meta, kAgesKey).value_or("");
  while (saved.size() >= Stamp::kBytes + sizeof(std::uint64_t)) {
    Stamp stamp;
    std::uint64_t passed_ns = 0;
    take(saved, stamp);
    take(saved, passed_ns);
    ages_.push_back({stamp, clock.now() - Duration(passed_ns)});
  }
}

void Collector::save_ages() {
  ages_saved_ = clock_.now();
  Bytes row;
  for (const auto& [stamp, since] : ages_) {
    put(row, make_key(stamp, static_cast<std::uint64_t>((ages_saved_ - since).count())));
  }
  rows_.put(Table::meta, Bytes(kAgesKey), std::move(row));
}

std::optional<Stamp> Collector::oldest_grave(const Stamp& through) const {
  return first_grave(queue_.tree(), emptied_, through);
}

bool Collector::has_graves() const { return oldest_grave(kEndOfTime).has_value(); }

void Collector::age(const Stamp& collectable) {
  const Instant now = clock_.now();
  const Duration history = std::chrono::seconds(
      std::min(settings_of(queue_.tree()).history_seconds.value_or(0), kMaxHistorySeconds));
  const Duration step = history / kAgesPerWindow;
  if (ages_.empty()
          ? collectable > released_
          : collectable > ages_.back().stamp && now - ages_.back().collectable_since >= step) {
    ages_.push_back({collectable, now});
  }
  for (; !ages_.empty() && now - ages_.front().collectable_since >= history; ages_.pop_front()) {
    released_ = std::max(released_, ages_.front().stamp);
  }
  if (!ages_.empty() && now - ages_saved_ >= std::min(step, kSaveInterval)) save_ages();
}

// False if nothing was left.
bool Collector::collect_some() {
  Stamp through = released_;
  std::size_t graves = 0;
  scan_graves(queue_.tree(), emptied_, released_, [&](const Stamp& stamp, Id /*id*/) {
    if (++graves == tuning_.graves_per_patch) through = stamp;
    return graves < tuning_.graves_per_patch;
  });
  if (graves > 0) queue_.issue(Collect{emptied_, through}, clock_.wall());
  if (!oldest_grave(through)) emptied_ = through;
  return graves > 0;
}

Instant Collector::tick(const Stamp& collectable) {
  const Instant now = clock_.now();
  if (!collecting_ && now >= due_) {
    due_ = now + tuning_.collect_delay;
    age(collectable);
    const std::optional<Stamp> oldest = oldest_grave(released_);
    if (!oldest) emptied_ = released_;
    if (std::exchange(waiting_grave_, oldest) != oldest) waiting_since_ = now;
    collecting_ =
        oldest && (logs_.heir_of(oldest->node) == logs_.self() || now - waiting_since_ > kPatience);
  }
  collecting_ = collecting_ && collect_some();
  return collecting_ ? now : due_;
}

}  // namespace patchfs
