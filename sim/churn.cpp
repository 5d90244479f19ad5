#include "sim/churn.h"

#include <algorithm>

#include "sim/violation.h"

namespace patchfs::sim {
namespace {

// A storm adds at most a clone, and a successor for it and for all hosts but the founder.
constexpr std::size_t kMaxHostsBefore = kMaxHosts - 8;

template <class Members>
bool lists(const Members& members, const Host& host) {
  return std::ranges::any_of(members,
                             [&](const auto& each) { return each.member.id() == host.id(); });
}

}  // namespace

Host& Churn::any_but_founder() {
  return cluster_.hosts()[random_.between(1, cluster_.hosts().size() - 1)];
}

void Churn::adopt(Host& host) {
  users_.emplace_back(host, witness_);
  sponsors_.push_back(0);
}

void Churn::vary() {
  const bool has_room = cluster_.hosts().size() <= kMaxHostsBefore && !witness_.model;
  removals_left_ = has_room ? random_.one_of({0, 1, 1, 3}) : 0;
  takes_backup_ = cluster_.hosts().size() < kMaxHostsBefore / 2 && has_room && random_.one_in(3);
}

void Churn::tick() {
  if (removals_left_ > 0 && random_.one_in(25)) {
    remove();
    while (--removals_left_ > 0 && random_.one_in(2)) remove();
  }
  if (!takes_backup_ || !random_.one_in(20)) return;
  Host& host = any_but_founder();
  if (!host.is_member() || !host.is_mounted() || !users_[host.index()].fsync()) return;
  witness_.trace.add("{} is backed up", host.name());
  backup_ = {&host, host.disk()};
  takes_backup_ = false;
}

void Churn::remove() {
  Host& remover = random_.one_in(3) ? founder() : any_but_founder();
  Host& target = any_but_founder();
  if (!remover.is_member() || !remover.is_mounted() || remover.is_removing() || !target.is_member())
    return;
  const bool is_forced = random_.one_in(2);
  if (!remover.remove(target.id(), is_forced ? Remover::Manner::forced : Remover::Manner::careful))
    return;
  witness_.trace.add("{} removes {}{}", remover.name(), target.name(),
                     is_forced ? " by force" : "");
  if (!target.is_up()) witness_.coverage.add(Event::removal_of_dead);
  faults_.connect_all();
  is_needed_ = true;
}

void Churn::strand_cache(absl::FunctionRef<void(User&)> work) {
  Host& cache = any_but_founder();
  const auto is_ready = [](const Host& host) {
    return !host.is_knocking() && (!host.is_member() || host.is_ready());
  };
  if (is_needed_ || !cache.is_mounted() || !cache.options().cache_bytes ||
      cluster_.hosts().size() > kMaxHostsBefore || !std::ranges::all_of(cluster_.hosts(), is_ready))
    return;
  witness_.trace.add("{} stays away", cache.name());
  witness_.coverage.add(Event::lapse);
  faults_.connect_all();
  std::vector<Host*> others = cluster_.members();
  std::erase(others, &cache);
  cluster_.partition({others});
  cluster_.sync(others);
  work(users_[cache.index()]);
  work(users_[0]);
  is_needed_ = true;

  founder().node().set({.max_absence_seconds = 8});
  cluster_.run_until("the cache lapses",
                     [&] { return lists(founder().inspect().status().removed, cache); });
  founder().node().set({.max_absence_seconds = 3600});
  cluster_.heal();
  cluster_.run_until("the cache is offered a way back",
                     [&] { return cache.inspect().readmission().has_value(); });
  tickets_[cache.index()] = cache.inspect().readmission();
}

bool Churn::start_backup() {
  const std::optional<Backup> backup = std::exchange(backup_, std::nullopt);
  if (!backup || !backup->host->is_member()) return false;
  Host& original = *backup->host;
  // A backup that no member can tell from its original is as good as the original.
  original.node().set({.history_seconds = 0});
  cluster_.settle();

  const bool is_restore = random_.one_in(2);
  witness_.trace.add("{} is {}", original.name(), is_restore ? "restored" : "cloned");
  witness_.coverage.add(is_restore ? Event::restore : Event::clone);
  if (is_restore) gone_.emplace_back(&original)->shut_down();
  Host& copy = cluster_.add_blank(original.options());
  adopt(copy);
  copy.start_as_copy(original, backup->disk);
  copy.step();
  write_in_the_past(copy);
  faults_.connect_all();
  is_needed_ = true;
  return true;
}

void Churn::write_in_the_past(Host& copy) {
  const Ledger::Author author{copy.index()};
  const auto payload = [&] {
    witness_.trace.add("the copy of {} changes a file", copy.name());
    return fmt::format("past{};", witness_.trace.last_line());
  };
  for (const auto& [path, entry] : copy.kernel().list_tree().value_or(Listing{})) {
    if (!S_ISREG(entry.stat.mode) || entry.stat.links != 1 || is_copy(path) || !random_.one_in(3))
      continue;
    const Bytes bytes = payload();
    if (random_.one_in(2)) {
      if (copy.kernel().unlink(path)) witness_.ledger.deleted(author, entry.bytes);
    } else if (copy.kernel().write_file(path, bytes)) {
      witness_.ledger.replaced(author, entry.bytes, bytes);
    }
  }
  const Bytes bytes = payload();
  if (copy.kernel().write_file(bytes, bytes)) witness_.ledger.created(author, bytes);
}

// One that the founder never heard of went with its sponsor.
bool Churn::is_out(const Host& host, const Status& roster) const {
  if (host.index() == 0 || (lists(roster.peers, host) && !host.is_copy())) return false;
  return host.is_copy() || lists(roster.removed, host) ||
         is_out(cluster_.hosts()[sponsors_[host.index()]], roster);
}

// Returns the hosts that are running and are no members.
std::vector<Host*> Churn::await_removals() {
  std::vector<Host*> outcasts;
  cluster_.run_until("the removals are final", [&] {
    const Status roster = founder().inspect().status();
    std::vector<Host*> members;
    bool is_joining = false;
    outcasts.clear();
    for (Host& host : cluster_.hosts()) {
      const bool lost_sponsor = is_out(cluster_.hosts()[sponsors_[host.index()]], roster);
      if (host.is_knocking() && lost_sponsor) host.stop_knocking();
      is_joining |= host.is_knocking();
      if (host.is_up()) (is_out(host, roster) ? outcasts : members).push_back(&host);
      const bool is_stuck = (host.is_up() && !host.is_ready() && lost_sponsor) ||
                            std::ranges::count(gone_, &host) > 0;
      if (is_stuck && lists(roster.peers, host) && !founder().is_removing()) {
        PATCHFS_ASSERT(founder().remove(host.id(), Remover::Manner::forced));
      }
    }
    const auto is_told = [&](const Host* host) {
      const bool is_known = lists(roster.peers, *host) || lists(roster.removed, *host);
      if (!is_known || !host->is_ready()) return true;
      const Status status = host->inspect().status();
      const auto tells = [](const PeerStatus& peer) {
        return peer.problem.find("removed") != std::string::npos;
      };
      return !status.outcast.empty() || std::ranges::any_of(status.peers, tells);
    };
    return !is_joining && roster.peers.size() + 1 == members.size() &&
           std::ranges::all_of(outcasts, is_told) && are_quiet(members, false);
  });
  gone_.clear();
  return outcasts;
}

void Churn::resolve() {
  if (!std::exchange(is_needed_, false)) return;
  std::vector<Host*> outcasts = await_removals();
  const Status roster = founder().inspect().status();
  const auto was_remover = [&](const RemovedStatus& removed) {
    return removed.by != founder().name();
  };
  if (outcasts.size() > 1 && std::ranges::any_of(roster.removed, was_remover)) {
    witness_.coverage.add(Event::concurrent_removals);
  }

  for (Host* host : outcasts) {
    while (host->is_ready() && !host->fsync()) {
    }
    if (!host->is_copy()) witness_.coverage.add(Event::removal);
    host->shut_down();
  }
  has_unsent_names_ = false;
  for (const Host* host : outcasts) {
    const std::uint64_t end = witness_.history.shown(founder())[host->index()];
    witness_.trace.add("{} is out, after its patch {}", host->name(), end);
    witness_.ledger.cast_out(host->index(), end);
    for (const Patch& patch : witness_.history.cut_log(*host, end)) {
      witness_.coverage.add(Event::unsent_patch);
      has_unsent_names_ |= std::holds_alternative<Rename>(patch.change) ||
                           std::holds_alternative<HardLink>(patch.change) ||
                           std::holds_alternative<Tidy>(patch.change);
    }
  }
  for (Host* host : outcasts) rejoin(*host);
  // Until then, what was found of a clone counts against its original.
  if (std::ranges::any_of(outcasts, &Host::is_copy)) cluster_.run_for(2 * SyncTuning().silence);
}

void Churn::rejoin(Host& old) {
  witness_.trace.add("{} rejoins", old.name());
  witness_.coverage.add(Event::rejoin);
  Host& host = cluster_.replace(old, founder(), tickets_[old.index()]);
  adopt(host);
  if (!host.is_mounted() || !old.former().is_ready()) return;

  const Result<Listing> before = founder().kernel().list_tree();
  const Salvage::Findings findings = cluster_.salvage(old, host);
  if (findings.is_partial) throw Violation("rejoin", "{} finds damage", host.name());
  witness_.coverage.add(Event::salvaged_file, findings.brought.files);
  for (const Bytes& path : findings.holed) PATCHFS_ASSERT(host.kernel().unlink(path).has_value());
  if (findings.unreadable.empty() && findings.holed.empty()) witness_.ledger.salvaged(old.index());
  cluster_.sync();
  const Result<Listing> after = founder().kernel().list_tree();
  if (before && after && !has_unsent_names_) check_nothing_revived(*before, *after);
}

void Churn::check_nothing_revived(const Listing& before, const Listing& after) const {
  for (const auto& [path, entry] : after) {
    const auto is_alike = [&bytes = entry.bytes](const auto& other) {
      return other.second.bytes == bytes;
    };
    if (entry.bytes.empty() || std::ranges::any_of(before, is_alike)) continue;
    if (!witness_.ledger.is_unsent(entry.bytes)) {
      throw Violation("rejoin", "{} is back, though it is no unsent work", word(path));
    }
  }
}

}  // namespace patchfs::sim
