#include "cache/read_ahead.h"

#include <algorithm>
#include <ranges>

namespace patchfs {
namespace {

constexpr std::size_t kMaxRuns = 32;
constexpr std::uint64_t kLeadPerByteRead = 4;
// The kernel's requests may overtake each other, and skip the pages that it has.
constexpr std::uint64_t kSlackBytes = 256 * kKiB;

constexpr std::uint64_t kSmallFileBytes = 1 * kMiB;
constexpr std::uint64_t kFirstReachBytes = 1 * kMiB;
constexpr std::uint64_t kStepCostBytes = 256;  // So that a walk through cached files ends too.
constexpr std::size_t kSliceSteps = 128;
constexpr Duration kPause = std::chrono::seconds(2);  // After which a read is no part of a walk.

}  // namespace

bool ReadAhead::note(const View& tree, Id inode, std::uint64_t offset, std::size_t length,
                     std::uint64_t max_lead_bytes) {
  const auto earlier = std::ranges::find_if(runs_, [&](const Run& run) {
    return run.inode == inode && offset + kSlackBytes >= run.end &&
           offset <= run.end + std::min(kSlackBytes, run.end - run.begin);
  });
  const bool goes_on = earlier != runs_.end();
  if (goes_on) {
    runs_.splice(runs_.begin(), runs_, earlier);
  } else {
    runs_.push_front({inode, offset, offset, offset});
    if (runs_.size() > kMaxRuns) runs_.pop_back();
  }
  Run& run = runs_.front();
  run.end = std::max(run.end, offset + length);
  run.basket.drop_before(offset);
  if (!goes_on && offset > 0) return false;

  const std::uint64_t goal =
      run.end + std::min(kLeadPerByteRead * (run.end - run.begin), max_lead_bytes);
  // In a few large steps, so that a depot is asked for long ranges.
  if (run.planned > goal - (goal - run.end) / 4) return goes_on;
  for_each_portion(tree, inode, std::max(run.planned, run.end), goal, [&](const Portion& portion) {
    if (portion.at >= run.planned) run.basket.add(portion);
  });
  run.planned = std::max(run.planned, goal);
  return goes_on;
}

void ReadAhead::stop(Id inode) {
  runs_.remove_if([&](const Run& run) { return run.inode == inode; });
}

void ReadAhead::tend(const Provider& provider) {
  for (Run& run : runs_) run.basket.tend(provider);
}

void WalkAhead::note(const View& tree, Id inode, bool is_miss, std::uint64_t max_lead_bytes) {
  const Instant now = clock_.now();
  const bool goes_on = last_read_ && now - *last_read_ < kPause;
  last_read_ = now;
  if (std::exchange(last_file_, inode) == inode && goes_on) return;
  if (!goes_on) reach_bytes_ = credit_bytes_ = 0;
  const auto file = load<Inode>(tree, inode);
  const std::uint64_t size = load<Version>(tree, file.version).size;
  if (size > kSmallFileBytes) return;
  if (!is_miss) {
    if (reach_bytes_ > 0)
      credit_bytes_ = std::min(credit_bytes_ + 2 * size + 4 * kStepCostBytes, max_lead_bytes);
    return;
  }
  const std::vector<Id> links = live_links(tree, inode, file);
  if (links.empty()) return;
  start_at(tree, links.front(), reach_bytes_ > 0);
  credit_bytes_ = reach_bytes_ =
      std::min(std::max(2 * reach_bytes_, kFirstReachBytes), max_lead_bytes);
}

void WalkAhead::start_at(const View& tree, Id id, bool goes_on) {
  // From the file up to the directory that holds the earlier ones too.
  std::vector<std::pair<Id, Bytes>> path;
  do {
    const auto link = load<Link>(tree, id);
    path.emplace_back(link.place.directory, entry_key(id, link));
    id = link.place.directory;
  } while (goes_on && id != kRoot && !lies_in(tree, scope_, id) && path.size() < kMaxDepth);
  scope_ = id;

  walk_ = Walk(kSmallFileBytes);
  walk_.add_entries(scope_, Walk::Depth::all);
  for (const auto& [directory, entry] : std::views::reverse(path))
    walk_.add_entries(directory, Walk::Depth::all, entry);
  // Many programs sort a directory, so all its files come first.
  const auto& [directory, entry] = path.front();
  walk_.add_entries(directory, Walk::Depth::files);
  walk_.add_entries(directory, Walk::Depth::files, entry);
}

bool WalkAhead::tend(const View& tree, const Provider& provider) {
  const auto spend = [&](std::uint64_t bytes) { credit_bytes_ -= std::min(credit_bytes_, bytes); };
  basket_.tend(provider);
  for (std::size_t count = 0; count < kSliceSteps; ++count) {
    if (credit_bytes_ == 0 || walk_.is_done() || basket_.has_unasked()) return false;
    spend(kStepCostBytes);
    walk_.step(tree, [&](const Portion& portion) {
      if (provider.has(portion.chunk) || provider.is_asked(portion.chunk)) return;
      spend(portion.bytes);
      basket_.add(portion);
    });
    basket_.tend(provider);
  }
  return true;
}

}  // namespace patchfs
