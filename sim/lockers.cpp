#include "sim/lockers.h"

#include <algorithm>

#include "sim/violation.h"

namespace patchfs::sim {
namespace {

constexpr std::size_t kMaxLockers = 6;

bool is_running(const Host& host, std::uint64_t crashes) {
  return host.is_mounted() && host.crashes() == crashes;
}

}  // namespace

// One of the oldest files in the root, so that sites meet.
void Lockers::begin(Host& host, Locks::Manner manner) {
  Volume& volume = host.node().volume();
  std::map<Id, Bytes> names;
  std::ignore = volume.list(kRootFile, 0, [&](const Listed& listed) {
    if (S_ISREG(listed.type)) names.emplace(listed.inode, listed.name);
    return true;
  });
  if (names.empty()) return;
  const auto& [inode, name] =
      *std::next(names.begin(), names.size() > 1 && random_.one_in(3) ? 1 : 0);
  const FileId file = volume.lookup(kRootFile, name).value().file;
  PATCHFS_ASSERT(volume.open(file).has_value());
  const Lock lock{.family = random_.one_of({Lock::Family::range, Lock::Family::flock}),
                  .type = random_.one_of({Lock::Type::shared, Lock::Type::exclusive}),
                  .owner = ++owners_,
                  .handle = owners_};
  witness_.trace.add("{} asks for a lock on {}", host.name(), word(name));
  if (manner != Locks::Manner::wait && random_.one_in(30)) {
    witness_.coverage.add(Event::forced_token);
    forced_.insert(inode);
    volume.locks().take(inode);
  }
  lockers_.push_back(
      {&host, host.crashes(), file, inode, lock, volume.locks().request(file, lock, manner)});
  take_answers();
}

void Lockers::check_grant(const Locker& locker) {
  Host& host = *locker.host;
  witness_.coverage.add(Event::lock);
  // A file that is collected has no token, and a copy's id may be another file's in another order.
  const std::optional<Inode> inode = find<Inode>(host.inspect().tree(), locker.inode);
  if (!inode || inode->creator.number != locker.inode.number || forced_.contains(locker.inode))
    return;
  const auto is_out = [](const Host& one, const Host& at) {
    const Log* log = at.inspect().logs().find(one.id());
    return log != nullptr && log->removal;
  };
  for (const Locker& other : lockers_) {
    if (!other.holds || other.inode != locker.inode ||
        !find<Inode>(other.host->inspect().tree(), other.inode))
      continue;
    const bool clashes = other.host == &host
                             ? other.file == locker.file && other.lock.excludes(locker.lock)
                             : !is_out(*other.host, host) && !is_out(host, *other.host);
    if (clashes)
      throw Violation("locks", "{} gets a lock while {} holds one", host.name(),
                      other.host->name());
  }
  const auto last = releases_.find(locker.inode);
  if (last == releases_.end() || last->second.host == &host) return;
  witness_.coverage.add(Event::moved_token);
  const auto& [before, crashes, shown] = last->second;
  if (is_running(*before, crashes) && !is_out(*before, host) && !is_out(host, *before) &&
      !reaches(witness_.history.shown(host), shown))
    throw Violation("locks", "{} gets a lock without all that {} had written", host.name(),
                    before->name());
}

void Lockers::take_answers() {
  lockers_.remove_if(
      [](const Locker& locker) { return !is_running(*locker.host, locker.crashes); });
  for (Host& host : cluster_.hosts()) {
    if (std::ranges::count(lockers_, &host, &Locker::host) == 0) continue;
    for (const Locks::Answer& answer : host.node().volume().locks().take_answers()) {
      const auto locker = std::ranges::find_if(lockers_, [&](const Locker& each) {
        return each.host == &host && each.ticket == answer.ticket;
      });
      if (answer.outcome) check_grant(*locker);
      locker->holds = answer.outcome.has_value();
      if (!locker->holds) end(locker);
    }
  }
}

void Lockers::end(std::list<Locker>::iterator locker) {
  Host& host = *locker->host;
  Volume& volume = host.node().volume();
  if (locker->holds && find<Inode>(host.inspect().tree(), locker->inode))
    releases_[locker->inode] = {&host, host.crashes(), witness_.history.shown(host)};
  volume.locks().cancel(locker->ticket);
  volume.close(locker->file, locker->lock.handle);
  volume.forget(locker->file, 1);
  lockers_.erase(locker);
}

void Lockers::tick() {
  take_answers();
  if (!lockers_.empty() && random_.one_in(4))
    end(std::next(lockers_.begin(), static_cast<std::ptrdiff_t>(random_.below(lockers_.size()))));
  Host& host = cluster_.hosts()[random_.below(cluster_.hosts().size())];
  if (host.is_mounted() && !host.is_copy() && lockers_.size() < kMaxLockers && random_.one_in(3))
    begin(host, random_.one_of({Locks::Manner::attempt, Locks::Manner::wait}));
}

void Lockers::release_all() {
  for (take_answers(); !lockers_.empty(); take_answers()) end(lockers_.begin());
}

void Lockers::check_all_can_lock() {
  for (Host* host : cluster_.members()) {
    if (host->is_mounted()) begin(*host, Locks::Manner::wait);
  }
  for (; !lockers_.empty(); take_answers()) {
    const auto holder = [&] { return std::ranges::find_if(lockers_, &Locker::holds); };
    for (int waits = 0; holder() == lockers_.end() && !lockers_.empty(); ++waits) {
      if (waits == 3000)
        throw Violation("locks", "{} waits in vain for a lock", lockers_.front().host->name());
      cluster_.run_for(std::chrono::milliseconds(20));
      take_answers();
    }
    if (!lockers_.empty()) end(holder());
  }
}

}  // namespace patchfs::sim
