#include "sim/faults.h"

#include <algorithm>

namespace patchfs::sim {

using namespace std::chrono_literals;

Faults::Faults(Random& random, Cluster& cluster, std::deque<User>& users, Witness& witness,
               const std::vector<std::size_t>& sponsors)
    : random_(random), cluster_(cluster), users_(users), witness_(witness) {
  const bool is_sparse = random_.one_in(3);
  const Duration longest = random_.one_of<Duration>({1ms, 10ms, 80ms});
  for (const Host& one : cluster_.hosts()) {
    for (const Host& other : cluster_.hosts()) {
      if (one.index() >= other.index()) continue;
      const Route route{.delay = 100us + random_.up_to(longest), .jitter = random_.up_to(longest)};
      cluster_.network().route(one, other) = cluster_.network().route(other, one) = route;
      if (!is_sparse || sponsors[other.index()] == one.index() || random_.one_in(4)) continue;
      witness_.trace.add("{} and {} never reach each other", one.name(), other.name());
      witness_.coverage.add(Event::sparse_topology);
      strangers_.emplace_back(&one, &other);
      block(one, other, +1);
      block(other, one, +1);
    }
  }
}

void Faults::vary() {
  strikes_ = {&Faults::partition};
  const std::initializer_list<Strike> others{&Faults::partition_one_way,
                                             &Faults::flap,
                                             &Faults::cut,
                                             &Faults::lose_frames,
                                             &Faults::fail_commit,
                                             &Faults::fill_disk,
                                             &Faults::delay,
                                             &Faults::skew_clock,
                                             &Faults::crash,
                                             &Faults::crash};
  std::ranges::copy_if(others, std::back_inserter(strikes_),
                       [&](Strike /*strike*/) { return random_.one_in(2); });
  one_in_ = random_.one_of({4, 10, 30});
  longest_ticks_ = random_.one_of({4, 15, 60});
}

void Faults::tick() {
  ++ticks_;
  for (Mend& mend : std::exchange(mends_, {})) {
    mend.tick <= ticks_ ? mend.action() : mends_.push_back(std::move(mend));
  }
  if (random_.one_in(one_in_)) (this->*random_.pick(strikes_))();
}

void Faults::mend() {
  while (!mends_.empty()) {
    for (const Mend& mend : std::exchange(mends_, {})) mend.action();
  }
}

void Faults::connect_all() {
  for (const auto& [one, other] : std::exchange(strangers_, {})) {
    block(*one, *other, -1);
    block(*other, *one, -1);
  }
}

Host& Faults::any_host() {
  while (true) {
    Host& host = cluster_.hosts()[random_.below(cluster_.hosts().size())];
    if (!host.is_shut_down()) return host;
  }
}

void Faults::later(std::function<void()> action) {
  mends_.push_back({ticks_ + random_.between(1, longest_ticks_), std::move(action)});
}

std::pair<Host*, Host*> Faults::any_pair() {
  std::deque<Host>& hosts = cluster_.hosts();
  Host& one = any_host();
  return {&one, &hosts[(one.index() + random_.between(1, hosts.size() - 1)) % hosts.size()]};
}

void Faults::block(const Host& from, const Host& to, int change) {
  int& blocks = blocks_[from.index()][to.index()];
  blocks += change;
  if (blocks > 0) cluster_.network().block(from, to);
  cluster_.network().route(from, to).blocked = blocks > 0;
}

void Faults::partition() {
  std::vector<std::size_t> side_of(cluster_.hosts().size());
  std::array<std::string, 3> sides;
  const std::size_t count = random_.between(2, sides.size());
  for (const Host& host : cluster_.hosts()) {
    side_of[host.index()] = random_.below(count);
    sides[side_of[host.index()]] += ' ' + host.name();
  }
  if (std::ranges::count(sides, "") == 2) return;
  const auto apply = [this, side_of](int change) {
    for (const Host& from : cluster_.hosts()) {
      for (const Host& to : cluster_.hosts()) {
        if (side_of[from.index()] != side_of[to.index()]) block(from, to, change);
      }
    }
  };
  witness_.trace.add("partition{} |{} |{}", sides[0], sides[1], sides[2]);
  witness_.coverage.add(Event::partition);
  apply(+1);
  later([this, apply, line = witness_.trace.last_line()] {
    witness_.trace.add("the partition of line {} heals", line);
    apply(-1);
  });
}

void Faults::partition_one_way() {
  const auto pair = any_pair();
  witness_.trace.add("{} is not heard by {}", pair.first->name(), pair.second->name());
  witness_.coverage.add(Event::one_way_partition);
  block(*pair.first, *pair.second, +1);
  later([this, pair] {
    witness_.trace.add("{} is heard by {} again", pair.first->name(), pair.second->name());
    block(*pair.first, *pair.second, -1);
  });
}

void Faults::flap() {
  const auto [one, other] = any_pair();
  witness_.trace.add("the link between {} and {} flaps", one->name(), other->name());
  witness_.coverage.add(Event::flapping_link);
  flap(one, other, 2 * random_.between(2, 6));
}

void Faults::flap(Host* one, Host* other, std::uint64_t times) {
  block(*one, *other, times % 2 == 0 ? +1 : -1);
  block(*other, *one, times % 2 == 0 ? +1 : -1);
  if (times == 1) return;
  mends_.push_back(
      {ticks_ + random_.between(1, 3), [this, one, other, times] { flap(one, other, times - 1); }});
}

void Faults::cut() {
  const Host& host = any_host();
  witness_.trace.add("the connections of {} are cut, and made anew", host.name());
  for (const Host& other : cluster_.hosts()) {
    cluster_.network().cut(host, other);
    cluster_.network().cut(other, host);
  }
}

void Faults::lose_frames() {
  const auto [from, to] = any_pair();
  witness_.trace.add("frames from {} to {} get lost", from->name(), to->name());
  Route& route = cluster_.network().route(*from, *to);
  route.loses_one_in = random_.one_of({2, 5, 20});
  later([&route] { route.loses_one_in = 0; });
}

void Faults::delay() {
  const auto [from, to] = any_pair();
  const Duration extra = random_.up_to(2s);
  witness_.trace.add("frames from {} to {} are delayed", from->name(), to->name());
  witness_.coverage.add(Event::delay);
  Route& route = cluster_.network().route(*from, *to);
  route.delay += extra;
  later([&route, extra] { route.delay -= extra; });
}

void Faults::crash() {
  const auto joining = std::ranges::find_if(
      cluster_.hosts(), [](const Host& host) { return host.is_up() && !host.is_ready(); });
  Host& host = joining == cluster_.hosts().end() ? any_host() : *joining;
  if (!host.is_up() || host.is_copy()) return;
  User& user = users_[host.index()];
  // The model has no way to forget calls.
  if (host.is_ready() && (witness_.model || random_.one_in(4)) && !user.fsync() && witness_.model) {
    return;
  }
  if (random_.one_in(2)) {
    std::ignore = cluster_.timeline().run_until([&] { return host.is_committing(); }, 4ms);
  }
  const bool is_kill = random_.one_in(2);
  witness_.trace.add("{} {}", host.name(), is_kill ? "is killed" : "loses power");
  witness_.coverage.add(is_kill ? Event::kill : Event::power_loss);
  if (!host.is_ready()) witness_.coverage.add(Event::crash_while_joining);
  host.crash(is_kill ? Crash::kill : Crash::power_loss);
  later([this, &host, &user] {
    const std::uint64_t issued = witness_.history.log_length(host);
    witness_.trace.add("{} restarts", host.name());
    host.restart();
    witness_.coverage.add(Event::lost_patch, issued - witness_.history.log_length(host));
    user.restarted();
  });
}

void Faults::fail_commit() {
  Host& host = any_host();
  witness_.trace.add("a write to the disk of {} will fail", host.name());
  host.disk().fail_after(random_.below(6));
}

void Faults::fill_disk() {
  Host& host = any_host();
  if (host.disk().room() != Disk::Room::plenty) return;
  const bool is_wholly = random_.one_in(3);
  witness_.trace.add("the disk of {} is {} full", host.name(), is_wholly ? "wholly" : "nearly");
  host.disk().set_room(is_wholly ? Disk::Room::none : Disk::Room::little);
  later([this, &host] {
    if (host.is_ready() && host.inspect().status().chunks.missing_chunks > 0) {
      witness_.coverage.add(Event::full_receiver);
    }
    witness_.trace.add("the disk of {} has room again", host.name());
    host.disk().set_room(Disk::Room::plenty);
  });
}

void Faults::skew_clock() {
  constexpr std::int64_t kYear = 365 * 24 * 3600;
  Host& host = any_host();
  const auto seconds =
      random_.one_of<std::int64_t>({1, 100, 5 * kYear, 80 * kYear}) * random_.one_of({-1, +1});
  const auto jump = [this, &host](std::int64_t by) {
    witness_.trace.add("the clock of {} jumps by {} seconds", host.name(), by);
    host.set_wall({host.wall().seconds + by, host.wall().nanoseconds});
  };
  witness_.coverage.add(Event::wrong_clock);
  jump(seconds);
  if (!random_.one_in(4)) later([jump, seconds] { jump(-seconds); });
}

bool Faults::damage(Host& host) {
  bool is_harmed = false;
  for (std::uint64_t left = random_.between(1, 6); left > 0; --left) {
    const bool loses = random_.one_in(4);
    if (!(loses ? host.disk().lose_segment(random_) : host.disk().flip_bit(random_))) break;
    witness_.trace.add("{} {}", host.name(), loses ? "loses a segment" : "has a bit flipped");
    witness_.coverage.add(loses ? Event::lost_segment : Event::flipped_bit);
    is_harmed = true;
  }
  return is_harmed;
}

}  // namespace patchfs::sim
