// What a node can tell about itself and its peers.
#include <algorithm>

#include "node/state.h"

namespace patchfs {
namespace {

std::string problem_of(const Peer& peer) {
  if (!peer.refusal.empty()) return "it says that this node was removed " + peer.refusal;
  return peer.split.empty() ? peer.mistake : peer.split;
}

// Of a peer that is not connected, the queue and its last report are the best guess.
std::uint64_t count_behind(const Logs& logs, const Peer& peer) {
  std::uint64_t patches = 0;
  for (const auto& [origin, log] : logs.all()) {
    const std::uint64_t reported = peer.report.of(origin).shown;
    const std::uint64_t known = peer.connected ? reported : std::max(reported, log.retired);
    if (origin != peer.node && !log.is_past()) patches += log.shown - std::min(log.shown, known);
  }
  return patches;
}

}  // namespace

std::optional<Marks> Node::shown_by_peers() const {
  std::optional<Marks> marks;
  for (const auto& [node, peer] : state_->replicator.peers()) {
    if (!is_ready() || !peer.connected) continue;
    if (!marks) marks.emplace();
    for (const LogReport& theirs : peer.report.logs) advance(*marks, {theirs.node, theirs.shown});
  }
  return marks;
}

bool Node::State::has_receipt(NodeId node, const SyncPoint& point) const {
  if (node == logs.self()) return pacer.durable() >= point.commit;
  const auto found = replicator.peers().find(node);
  if (found == replicator.peers().end()) return false;
  const Peer& peer = found->second;
  if (!peer.split.empty() || !peer.refusal.empty()) return false;

  const Report& report = peer.report;
  const bool is_reported = report.stream != 0 && report.of(logs.self()).shown >= point.number;
  if (is_reported && report.missing == 0 && !report.copy_after) return true;
  if (is_reported && peer.connected) return false;
  // Promises are relayed, so they speak for members that this node does not hear.
  const Promise& promise = frontiers.latest(node).promise;
  return point.number == 0 || includes(promise.receipts, {logs.self(), point.number}) ||
         (promise.settled >= point.stamp && promise.whole);
}

std::vector<std::string> Node::lagging(const SyncPoint& point, Whom whom) const {
  std::vector<std::string> names;
  for (const auto& [node, log] : state_->logs.all()) {
    const bool counts =
        node == state_->logs.self() || log.is_server() || (whom == Whom::members && !log.removal);
    if (counts && !state_->has_receipt(node, point)) names.push_back(log.member.name);
  }
  return names;
}

bool Node::can_fetch() const {
  return state_->chunks.depot() != nullptr ||
         std::ranges::any_of(state_->replicator.peers(),
                             [](const auto& peer) { return peer.second.connected; });
}

std::optional<std::uint64_t> Node::undelivered_chunks(const SyncPoint& point) const {
  std::optional<std::uint64_t> fewest;
  for (const auto& [node, peer] : state_->replicator.peers()) {
    const Report& report = peer.report;
    if (!peer.connected || !peer.log.is_server() || report.copy_after ||
        report.of(state_->logs.self()).shown < point.number)
      continue;
    fewest = std::min(fewest.value_or(report.missing), report.missing);
  }
  return fewest;
}

std::optional<CacheStatus> Node::cache_status() const {
  return state_->cache ? std::optional(state_->cache->status()) : std::nullopt;
}

std::vector<Bytes> Node::pinned_paths() const {
  if (!state_->cache || !is_ready()) return {};
  const Pins& pins = state_->cache->pins();
  std::set<Bytes> paths;
  for (const auto& [id, place] : pins.all()) paths.merge(pins.paths_of(id, state_->spelling()));
  return {paths.begin(), paths.end()};
}

Status Node::status() const {
  const State& state = *state_;
  const RecordSummary& record = state.queue.state().record;
  Status status{
      .self = self(),
      .joining = !is_ready(),
      .copied_rows = state.copy.progress().value_or(CopyProgress{}).rows,
      .queue_bytes = state.queue.state().bytes,
      .retired_patches = record.patches,
      .has_graves = state.collector.has_graves(),
      .history_seconds = static_cast<std::uint64_t>(state.queue.settings().history().count()),
      .max_absence_seconds =
          state.queue.settings().max_absence_seconds.value_or(kDefaultMaxAbsence.count()),
      .chunks = state.chunks.usage(),
      .full = state.is_full() && !state.expects_room(),
      .jammed = state.is_jammed(),
      .commit_error = commit_error().value_or(Error{}).what};
  status.cache = cache_status();
  if (Depot* depot = state.chunks.depot()) status.depot = depot->outlook();
  status.cramped = state.is_cramped();
  status.is_sweeping = state.queue.archive().has_chores();
  for (const auto& [stamp, cut] : state.queue.archive().cuts()) {
    if (!cut.is_in_history()) continue;
    if (status.history_states++ == 0) status.history_since = time_of({.time_ns = cut.changed_ns});
  }
  scan_group(tree(), kVolume, Kind::snapshot,
             [&](Row /*snapshot*/) { return ++status.snapshots > 0; });
  if (const Result<void> standing = check_standing(); !standing)
    status.outcast = standing.error().what;
  scan_group(tree(), kVolume, Kind::conflict, [&](Row /*copy*/) { return ++status.conflicts > 0; });
  for (const auto& [node, log] : state.logs.all()) {
    status.queue_patches += log.shown - log.retired;
    if (log.has_unshown()) status.waiting_patches += log.held - log.shown;
    const std::uint64_t done = log.is_past() ? log.held : std::min(log.held, log.retired);
    status.kept_patches += done - log.dropped;
  }

  const std::optional<Stamp> oldest = state.queue.oldest();
  if (oldest) {
    const std::int64_t seconds = state.environment.clock.wall().seconds - time_of(*oldest).seconds;
    status.frontier_age = std::chrono::seconds(std::clamp<std::int64_t>(seconds, 0, INT32_MAX));
  }
  const std::vector<NodeId> copiers = state.copiers();
  for (const auto& [node, peer] : state.replicator.peers()) {
    const Log& log = peer.log;
    if (log.removal) {
      status.removed.push_back({log.member, state.logs.name_of(log.removal->by), log.removal->time,
                                log.end.has_value(), !peer.refusal.empty(), log.has_lapsed()});
      continue;
    }
    const Promise& promise = state.frontiers.latest(node).promise;
    const Route route = state.replicator.routes().of(node);
    PeerStatus& theirs = status.peers.emplace_back(log.member, peer.connected);
    // A direct route outlasts its connection until routes are next chosen.
    if (!peer.connected && route.hops > 0 && route.source != node)
      theirs.via = state.logs.name_of(*route.source);
    if (peer.heard) theirs.heard_ago = state.environment.clock.now() - *peer.heard;
    if (theirs.via.empty() || promise.highest < state.queue.state().highest) {
      theirs.behind_patches = count_behind(state.logs, peer);
    }
    if (theirs.via.empty()) {
      theirs.missing_chunks = peer.report.missing;
      theirs.full = peer.report.full;
    }
    theirs.holds_queue =
        oldest && (state.frontiers.bound(node) < *oldest || std::ranges::count(copiers, node) > 0 ||
                   state.queue.membership().awaits(log));
    theirs.holds_space = status.kept_patches > 0 && promise.settled < record.settled;
    if (peer.connected && !peer.report.copy_after && peer.report.record.patches == record.patches) {
      theirs.agrees = peer.report.record.digest == record.digest;
    }
    theirs.cramped = promise.cramped;
    theirs.problem = problem_of(peer);
  }
  std::ranges::stable_sort(status.peers, {},
                           [](const PeerStatus& peer) { return peer.member.name; });
  std::ranges::stable_sort(status.removed, {}, &RemovedStatus::time);
  return status;
}

}  // namespace patchfs
