// The half of Locks that no program asks for.
#include <algorithm>

#include "tree/tokens.h"
#include "volume/locks.h"

namespace patchfs {
namespace {

constexpr std::size_t kSliceTokens = 100;

}  // namespace

std::optional<Instant> Locks::tick() {
  const Instant now = parts_.clock.now();
  if (cursor_) review_some();
  for (std::size_t count = 0;
       count < kSliceTokens && !timers_.empty() && timers_.begin()->first <= now; ++count)
    attend(timers_.begin()->second);
  Instant wake = cursor_ ? now : give_created();
  if (!timers_.empty()) wake = std::min(wake, std::max(now, timers_.begin()->first));
  return wake == Instant::max() ? std::nullopt : std::optional(wake);
}

void Locks::review_some() {
  if (cursor_->empty()) {
    for (const auto& [inode, contest] : contests_) review(inode);
  }
  for (std::size_t count = 0; count < kSliceTokens && cursor_; ++count) {
    const auto moved = next_in_group(parts_.tree, kVolume, Kind::moved, *cursor_);
    cursor_ = moved ? std::optional(moved->first) : std::nullopt;
    if (moved) review(key_part<Id>(moved->first, kGroupBytes));
  }
}

// A cache may go away at any time. One patch returns the tokens of all the files that it has made.
Instant Locks::give_created() {
  if (last_created_ <= given_through_ || !parts_.logs.own().member.cache) return Instant::max();
  const Instant now = parts_.clock.now();
  if (now < next_gift_) return next_gift_;
  const std::optional<NodeId> steward = parts_.company.steward();
  if (steward && idle_through_ > given_through_ && parts_.company.is_member()) {
    const NodeId self = parts_.logs.self();
    for (const auto& [inode, contest] : contests_) {
      if (find<Inode>(parts_.tree, inode) && holder_of(inode) == self &&
          !load<LockToken>(parts_.tree, inode).holder)
        issue({TokenMove::give, inode, self});
    }
    issue({.move = TokenMove::give_created, .to = *steward, .through = idle_through_});
    given_through_ = idle_through_;
  }
  idle_through_ = last_created_;
  return next_gift_ = now + tuning_.token_idleness;
}

std::vector<Locks::Standing> Locks::survey() const {
  std::set<Id> inodes;
  for (const auto& [inode, contest] : contests_) inodes.insert(inode);
  scan_group(parts_.tree, kVolume, Kind::moved, [&](Row row) {
    const auto inode = key_part<Id>(row.key, kGroupBytes);
    if (!load<LockToken>(parts_.tree, inode).waiters.empty()) inodes.insert(inode);
    return true;
  });
  std::vector<Standing> all;
  for (const Id inode : inodes) {
    Standing standing{inode, holder_of(inode), load<LockToken>(parts_.tree, inode).waiters};
    std::erase_if(standing.waiters, [&](NodeId waiter) {
      return waiter == standing.holder || estate_of(parts_.tree, waiter).heir;
    });
    if (const auto contest = contests_.find(inode); contest != contests_.end()) {
      standing.held = contest->second.table.all();
      for (const Wait& wait : contest->second.waits) standing.wanted.push_back(wait.lock);
    }
    if (standing.waiters.size() + standing.held.size() + standing.wanted.size() > 0)
      all.push_back(std::move(standing));
  }
  return all;
}

NodeId Locks::take(Id inode) {
  const NodeId holder = holder_of(inode);
  if (holder != parts_.logs.self()) issue({TokenMove::take, inode});
  review(inode);
  return holder;
}

}  // namespace patchfs
