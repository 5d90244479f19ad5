#include "sim/cluster.h"

#include <algorithm>

#include "sim/violation.h"

namespace patchfs::sim {
namespace {

using namespace std::chrono_literals;

bool show_the_same(const std::vector<Host*>& hosts) {
  if (!std::ranges::all_of(hosts, &Host::is_ready)) return false;
  const auto shown = [](const Host* host) {
    Marks marks = host->inspect().shown();
    std::erase_if(marks, [](Mark mark) { return mark.number == 0; });
    return marks;
  };
  const Marks first = shown(hosts.front());
  return std::ranges::all_of(hosts, [&](const Host* host) { return shown(host) == first; });
}

bool is_at_rest(const std::optional<CacheStatus>& cache) {
  return !cache || cache->unsent_bytes == 0;
}

bool is_idle(const Host* host, bool is_whole) {
  if (host->is_committing() || host->is_removing()) return false;
  // A request that was lost is made again only after seconds, and its bytes may show up a twin.
  if (is_whole && host->inspect().awaits_bytes()) return false;
  const Status status = host->inspect().status();
  return status.queue_patches == 0 && status.waiting_patches == 0 && status.kept_patches == 0 &&
         (!is_whole || (status.chunks.missing_chunks == 0 && is_at_rest(status.cache))) &&
         std::ranges::all_of(status.removed, &RemovedStatus::is_final) && !status.has_graves &&
         !status.is_sweeping && (status.history_states == 0 || status.history_seconds > 0);
}

}  // namespace

bool are_quiet(const std::vector<Host*>& hosts, bool are_whole) {
  return show_the_same(hosts) &&
         std::ranges::all_of(hosts, [&](const Host* host) { return is_idle(host, are_whole); });
}

Cluster::Cluster(std::uint64_t seed) : world_(seed) { seed_crypto(world_.random.next()); }

Host& Cluster::add(HostOptions options) {
  Host& host = add_blank(std::move(options));
  hosts_.size() == 1 ? host.found() : invite(hosts_.front(), host);
  run_until("the newcomer is ready", [&] { return host.is_ready(); });
  PATCHFS_ASSERT(host.fsync());
  return host;
}

Host& Cluster::add_blank(HostOptions options) {
  return hosts_.emplace_back(world_, hosts_.size(), std::move(options));
}

void Cluster::invite(Host& sponsor, Host& newcomer, std::optional<NodeId> replaces) {
  const Result<Token> token = sponsor.node().invite(24h, newcomer.options().role());
  if (!token) throw Violation("join", "{} cannot invite: {}", sponsor.name(), token.error().what);
  if (sponsor.fsync()) newcomer.knock_with(*token, replaces, hosts_.front().id());
}

Host& Cluster::replace(Host& old, Host& sponsor, const std::optional<Token>& token) {
  old.shut_down();
  Host& host = add_blank(old.options());
  if (token) host.knock_with(*token, old.id());
  run_until("the sponsor answers", [&] { return !host.is_knocking(); });
  if (token && !host.is_member())
    throw Violation("rejoin", "{} is not readmitted: {}", host.name(), host.refusal());
  while (!host.is_member()) {
    invite(sponsor, host, old.id());
    run_until("the sponsor answers", [&] { return !host.is_knocking(); });
  }
  run_until("the newcomer is ready", [&] { return host.is_ready(); });
  sync({&sponsor, &host});
  if (!host.is_mounted()) return host;
  PATCHFS_ASSERT(host.remove(old.id(), Remover::Manner::unless_running));
  run_until("the former node is removed or spared", [&] { return !host.is_removing(); });
  return host;
}

Salvage::Findings Cluster::salvage(Host& old, Host& host) {
  Salvage salvage(old.former(), host.node());
  while (!salvage.is_done()) {
    const Result<void> advanced = salvage.advance();
    if (!advanced) throw Violation("rejoin", "{} fails: {}", host.name(), advanced.error().what);
    host.step();
    run_for(1ms);
  }
  return salvage.findings();
}

void Cluster::partition(const std::vector<std::vector<Host*>>& sides) {
  const auto side_of = [&](const Host& host) {
    return std::ranges::find_if(
        sides, [&](const auto& side) { return std::ranges::find(side, &host) != side.end(); });
  };
  for (const Host& from : hosts_) {
    for (const Host& to : hosts_) {
      if (side_of(from) != sides.end() && side_of(from) == side_of(to)) {
        network().route(from, to).blocked = false;
      } else {
        network().block(from, to);
      }
    }
  }
}

void Cluster::heal() {
  for (const Host& from : hosts_) {
    for (const Host& to : hosts_) network().route(from, to).blocked = false;
  }
}

void Cluster::run_until(std::string_view what, absl::FunctionRef<bool()> done) {
  if (world_.timeline.run_until(done, patience_)) return;
  throw Violation("progress", "waited in vain until {}{}", what, describe_hosts());
}

void Cluster::sync(const std::vector<Host*>& hosts) {
  for (Host* host : hosts) {
    if (host->is_ready()) host->node().flush();
  }
  run_until("all show the same patches", [&] { return show_the_same(hosts); });
}

void Cluster::settle() {
  const std::vector<Host*> hosts = members();
  sync(hosts);
  const auto is_quiet = [&] { return are_quiet(hosts, true); };
  // A node gives no sign that it will look for twin copies, but it does within half a second.
  do {
    run_until("all is quiet", is_quiet);
    run_for(600ms);
  } while (!is_quiet());
}

std::vector<Host*> Cluster::members() {
  std::vector<Host*> members;
  for (Host& host : hosts_) {
    if (host.is_member()) members.push_back(&host);
  }
  return members;
}

std::string Cluster::describe_hosts() const {
  std::string text;
  for (const Host& host : hosts_) {
    if (host.is_shut_down()) continue;
    text += fmt::format("\n  {}: ", host.name());
    if (!host.is_ready()) {
      text += host.is_up() ? "copying the record" : host.is_member() ? "down" : "not admitted";
      continue;
    }
    text += "shows";
    const Marks shown = host.inspect().shown();
    for (const Host& author : hosts_) {
      const auto mark = std::ranges::find(shown, author.id(), &Mark::node);
      text += fmt::format(" {}", mark == shown.end() ? 0 : mark->number);
    }
    const Status status = host.inspect().status();
    text += fmt::format("; {} waiting, {} queued, {} kept, {} chunks missing{} {}",
                        status.waiting_patches, status.queue_patches, status.kept_patches,
                        status.chunks.missing_chunks, status.has_graves ? ", graves" : "",
                        status.commit_error + status.outcast);
    for (const PeerStatus& peer : status.peers) {
      if (!peer.problem.empty())
        text += fmt::format("\n    {}: {}", peer.member.name, peer.problem);
    }
  }
  return text;
}

}  // namespace patchfs::sim
