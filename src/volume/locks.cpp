#include "volume/locks.h"

#include <algorithm>
#include <bit>

#include "tree/tokens.h"

namespace patchfs {
namespace {

using namespace std::chrono_literals;

constexpr ByteView kRangesUsedKey = "range-locks";
constexpr Duration kDrainTime = 1s;
constexpr std::size_t kMaxDeadlockSteps = 10;

// While another node waits, owners that have no lock yet are kept out, so that the others can
// finish. But those may hold theirs for good. So that lasts a second at a time, and ever more
// rarely. Returns when the one that is under way ends.
std::optional<Instant> end_of_drain(Instant wanted_since, Instant now) {
  const auto period = static_cast<std::uint64_t>((now - wanted_since) / kDrainTime) + 1;
  if (period == 2 || !std::has_single_bit(period)) return std::nullopt;
  return wanted_since + period * kDrainTime;
}

}  // namespace

Locks::Locks(Parts parts, const VolumeTuning& tuning)
    : parts_(std::move(parts)),
      tuning_(tuning),
      are_ranges_used_(parts_.rows.get(Table::meta, kRangesUsedKey)) {
  if (const Log* own = parts_.logs.find(parts_.logs.self())) last_created_ = own->held;
}

Id Locks::inode_of(FileId file) const {
  if (is_past(file)) return {0, static_cast<std::uint64_t>(file)};
  const auto known = locked_as_.find(file);
  const auto contest = known == locked_as_.end() ? contests_.end() : contests_.find(known->second);
  const bool is_locked = contest != contests_.end() &&
                         !(contest->second.table.all().empty() && contest->second.waits.empty());
  return is_locked ? known->second : parts_.files.find(file)->inode;
}

// Once a deleted file is collected, or in the past, each node has a file of its own.
NodeId Locks::holder_of(Id inode) const {
  const auto is_gone = [&](NodeId node) {
    const Log* log = parts_.logs.find(node);
    return log != nullptr && log->is_over();
  };
  return token_holder(parts_.tree, inode, is_gone).value_or(parts_.logs.self());
}

// A token that went to a node out of reach would be of use to no one.
std::optional<NodeId> Locks::next_holder(Id inode) const {
  for (const NodeId waiter : load<LockToken>(parts_.tree, inode).waiters) {
    const Log* log = parts_.logs.find(waiter);
    if (waiter != parts_.logs.self() && log != nullptr && !log->removal &&
        parts_.company.reaches(waiter))
      return waiter;
  }
  return std::nullopt;
}

void Locks::issue(const MoveToken& move) {
  parts_.writer.issue(move);
  is_urgent_ = true;
}

// Follows one chain of waits, as Linux does. It cannot see through other sites.
bool Locks::would_deadlock(Id inode, const Lock& wanted) const {
  std::optional<Lock> obstacle = contests_.at(inode).table.obstacle_to(wanted);
  for (std::size_t step = 0; obstacle && step < kMaxDeadlockSteps; ++step) {
    const Lock holder = *std::exchange(obstacle, std::nullopt);
    if (holder.has_owner_of(wanted)) return true;
    for (const auto& [id, contest] : contests_) {
      for (const Wait& wait : contest.waits) {
        if (!obstacle && wait.lock.has_owner_of(holder))
          obstacle = contest.table.obstacle_to(wait.lock);
      }
    }
  }
  return false;
}

Locks::Ticket Locks::request(FileId file, const Lock& lock, Manner manner) {
  const Ticket ticket{++last_ticket_};
  const Id inode = inode_of(file);
  locked_as_[file] = inode;
  Contest& contest = contests_[inode];
  const bool is_range = lock.family == Lock::Family::range;
  if (is_range && !std::exchange(are_ranges_used_, true))
    parts_.rows.put(Table::meta, Bytes(kRangesUsedKey), {});

  const auto is_same = [&](const Lock& held) {
    return held.has_owner_of(lock) && held.type == lock.type;
  };
  // flock converts a lock by letting go of it first.
  if (!is_range && std::ranges::none_of(contest.table.all(), is_same))
    contest.table.set({.family = lock.family, .owner = lock.owner});

  if (lock.type == Lock::Type::none) {
    contest.table.set(lock);
    answers_.push_back({ticket, std::nullopt});
  } else if (!parts_.company.is_member()) {
    answers_.push_back({ticket, fail(std::errc::no_lock_available)});
  } else if (manner == Manner::wait && is_range && would_deadlock(inode, lock)) {
    answers_.push_back({ticket, fail(std::errc::resource_deadlock_would_occur)});
  } else {
    const Instant deadline =
        manner == Manner::wait ? Instant::max() : parts_.clock.now() + tuning_.token_patience;
    contest.waits.push_back({ticket, lock, manner, deadline});
    tickets_[ticket] = inode;
  }
  attend(inode);
  return ticket;
}

bool Locks::cancel(Ticket ticket) {
  const auto waiting = tickets_.extract(ticket);
  if (!waiting) return false;
  contests_.at(waiting.mapped()).waits.remove_if([&](const Wait& wait) {
    return wait.ticket == ticket;
  });
  attend(waiting.mapped());
  return true;
}

void Locks::close_descriptor(FileId file, std::uint64_t owner) {
  const auto contest = contests_.empty() ? contests_.end() : contests_.find(inode_of(file));
  if (contest == contests_.end()) return;
  contest->second.table.set({.owner = owner});
  attend(contest->first);
}

void Locks::close_handle(FileId file, std::uint64_t handle) {
  const auto locked = locked_as_.find(file);
  if (locked == locked_as_.end()) return;
  const Id inode = locked->second;
  if (parts_.files.find(file)->opens == 1) locked_as_.erase(locked);
  contests_[inode].table.drop_handle(handle);
  attend(inode);
}

void Locks::attend(Id inode) {
  Contest& contest = contests_[inode];
  timers_.erase({contest.wake, inode});
  const bool is_here = holder_of(inode) == parts_.logs.self() && parts_.company.is_member();
  contest.wake = is_here ? attend_here(inode, contest) : attend_elsewhere(inode, contest);
  if (contest.wake != Instant::max()) {
    timers_.emplace(contest.wake, inode);
  } else if (contest.table.all().empty() && contest.waits.empty() && !contest.drop_point) {
    contests_.erase(inode);
  }
}

Instant Locks::answer_waits(Contest& contest, bool admits_newcomers) {
  const Instant now = parts_.clock.now();
  const auto outcome_for = [&](const Wait& wait) -> std::optional<Result<std::optional<Lock>>> {
    std::optional<Lock> obstacle = contest.table.obstacle_to(wait.lock);
    const bool is_admitted =
        contest.here_since && (admits_newcomers || contest.table.has_owner_of(wait.lock));
    if (!obstacle && !is_admitted) {
      if (now < wait.deadline) return std::nullopt;
      obstacle = {.type = Lock::Type::exclusive};
    }
    if (wait.manner == Manner::test) return obstacle;
    if (obstacle && wait.manner == Manner::wait) return std::nullopt;
    if (obstacle) return fail(std::errc::resource_unavailable_try_again);
    contest.table.set(wait.lock);
    contest.used = now;
    return Result<std::optional<Lock>>();
  };
  Instant wake = Instant::max();
  for (auto wait = contest.waits.begin(); wait != contest.waits.end();) {
    auto outcome = outcome_for(*wait);
    if (!outcome) {
      wake = std::min(wake, wait++->deadline);
      continue;
    }
    // One that has made its exclusive lock a shared one may have let in an earlier wait.
    if (wait != contest.waits.begin() && wait->lock.type == Lock::Type::shared) wake = now;
    answers_.push_back({wait->ticket, *std::move(outcome)});
    tickets_.erase(wait->ticket);
    wait = contest.waits.erase(wait);
  }
  return wake;
}

Instant Locks::attend_elsewhere(Id inode, Contest& contest) {
  contest.here_since = contest.used = contest.wanted_since = std::nullopt;
  contest.drop_point.reset();
  const bool has_asked =
      std::ranges::count(load<LockToken>(parts_.tree, inode).waiters, parts_.logs.self()) > 0;
  if (!parts_.company.is_member()) {
    for (const Wait& wait : std::exchange(contest.waits, {})) {
      answers_.push_back({wait.ticket, fail(std::errc::no_lock_available)});
      tickets_.erase(wait.ticket);
    }
  }
  if (!contest.waits.empty() && !has_asked) issue({TokenMove::ask, inode});
  const Instant wake = answer_waits(contest, false);
  // No token comes for a file that is collected meanwhile.
  return contest.waits.empty() ? wake : std::min(wake, parts_.clock.now() + tuning_.token_patience);
}

Instant Locks::attend_here(Id inode, Contest& contest) {
  const Instant now = parts_.clock.now();
  contest.here_since = contest.here_since.value_or(now);
  const Instant tenure_end = *contest.here_since + tuning_.token_tenure;
  const std::optional<NodeId> next = now < tenure_end ? std::nullopt : next_holder(inode);
  if (!next) {
    contest.wanted_since.reset();
    const Instant wake = answer_waits(contest, true);
    if (now < tenure_end) return std::min(wake, tenure_end);
    // A waiter that is out of reach may be back unnoticed.
    const bool is_wanted = !load<LockToken>(parts_.tree, inode).waiters.empty();
    return std::min({wake, return_if_idle(inode, contest),
                     is_wanted ? now + tuning_.token_patience : Instant::max()});
  }

  contest.wanted_since = contest.wanted_since.value_or(now);
  if (contest.table.all().empty()) {
    give(inode, contest, *next);
    return contest.here_since ? answer_waits(contest, false) : attend_elsewhere(inode, contest);
  }
  const std::optional<Instant> drain_end = end_of_drain(*contest.wanted_since, now);
  const Instant wake = answer_waits(contest, !drain_end);
  return contest.waits.empty() ? wake : std::min(wake, drain_end.value_or(wake));
}

// Stores to a shared mapping come only when the kernel drops the pages.
void Locks::give(Id inode, Contest& contest, NodeId to) {
  if (!contest.drop_point && parts_.files.is_open(inode)) {
    parts_.files.spoil(inode);
    contest.drop_point = parts_.files.drop_point();
    dropping_.insert(inode);
  }
  if (!parts_.files.has_dropped(contest.drop_point.value_or(0))) return;
  issue({TokenMove::give, inode, to});
  contest.here_since.reset();
}

Instant Locks::return_if_idle(Id inode, Contest& contest) {
  contest.drop_point.reset();
  if (!parts_.logs.own().member.cache || !contest.table.all().empty() ||
      !find<Inode>(parts_.tree, inode))
    return Instant::max();
  const Instant now = parts_.clock.now();
  if (!contest.used || parts_.files.is_open(inode)) contest.used = now;
  if (now < *contest.used + tuning_.token_idleness) return *contest.used + tuning_.token_idleness;
  const std::optional<NodeId> steward = parts_.company.steward();
  if (!steward) return now + tuning_.token_idleness;
  issue({TokenMove::give, inode, *steward});
  return attend_elsewhere(inode, contest);
}

void Locks::review(Id inode) {
  Contest& contest = contests_[inode];
  timers_.erase({contest.wake, inode});
  timers_.emplace(contest.wake = Instant::min(), inode);
}

void Locks::note_dropped() {
  std::erase_if(dropping_, [&](Id inode) {
    const auto contest = contests_.find(inode);
    if (contest == contests_.end()) return true;
    review(inode);
    return parts_.files.has_dropped(contest->second.drop_point.value_or(0));
  });
}

}  // namespace patchfs
