// What a node can tell about itself and its peers.
#include <algorithm>

#include "node/state.h"

namespace patchfs {
namespace {

std::string problem_of(const Peer& peer) { return peer.split.empty() ? peer.mistake : peer.split; }

}  // namespace

bool Node::is_caught_up() const {
  const auto is_shown = [&](const LogReport& theirs) {
    const Log* log = state_->logs.find(theirs.node);
    return log != nullptr && log->shown >= theirs.shown;
  };
  return is_ready() && std::ranges::all_of(state_->replicator.peers(), [&](const auto& entry) {
           return !entry.second.connected ||
                  std::ranges::all_of(entry.second.report.logs, is_shown);
         });
}

std::vector<std::string> Node::lagging(const SyncPoint& point) const {
  const State& state = *state_;
  const auto has_it = [&](NodeId node) {
    if (node == state.logs.self()) return durable() >= point.commit;
    if (const auto peer = state.replicator.peers().find(node);
        peer != state.replicator.peers().end()) {
      const Report& report = peer->second.report;
      if (!peer->second.split.empty()) return false;
      if (report.stream != 0 && report.of(state.logs.self()).shown >= point.number) {
        return report.missing == 0 && !report.copy_after;
      }
    }
    // Promises are relayed, so they speak for members that this node does not reach.
    const Promise& promise = state.frontiers.latest(node).promise;
    return point.number == 0 || (promise.settled >= point.stamp && promise.whole);
  };
  std::vector<std::string> names;
  for (const auto& [node, log] : state.logs.all()) {
    if (!has_it(node)) names.push_back(log.member.name);
  }
  return names;
}

Status Node::status() const {
  const State& state = *state_;
  const RecordSummary& record = state.queue.state().record;
  Status status{.self = state.logs.own().member,
                .joining = !is_ready(),
                .copied_rows = state.copy.progress().value_or(CopyProgress{}).rows,
                .queue_bytes = state.queue.state().bytes,
                .retired_patches = record.patches,
                .has_graves = state.collector.has_graves(),
                .history_seconds = settings_of(tree()).history_seconds.value_or(0),
                .chunks = state.chunks.usage(),
                .full = state.is_full(),
                .jammed = state.is_jammed(),
                .commit_error = commit_error().value_or(Error{}).what};
  scan_group(tree(), kVolume, Kind::conflict, [&](Row /*copy*/) { return ++status.conflicts > 0; });
  for (const auto& [node, log] : state.logs.all()) {
    status.queue_patches += log.shown - log.retired;
    status.waiting_patches += log.held - std::min(log.held, log.shown);
    status.kept_patches += std::min(log.held, log.retired) - log.dropped;
  }

  const std::optional<Stamp> oldest = state.queue.oldest();
  for (const auto& [node, peer] : state.replicator.peers()) {
    PeerStatus& theirs =
        status.peers.emplace_back(state.logs.all().at(node).member, peer.connected);
    if (peer.heard) theirs.heard_ago = state.environment.clock.now() - *peer.heard;
    for (const auto& [origin, log] : state.logs.all()) {
      if (origin == node) continue;
      // Until it has reported, the queue is the best guess.
      const std::uint64_t known = peer.heard ? peer.report.of(origin).shown : log.retired;
      theirs.behind_patches += log.shown - std::min(log.shown, known);
    }
    theirs.missing_chunks = peer.report.missing;
    theirs.full = peer.report.full;
    theirs.holds_queue = oldest && state.frontiers.bound(node) < *oldest;
    if (peer.connected && !peer.report.copy_after && peer.report.record.patches == record.patches) {
      theirs.agrees = peer.report.record.digest == record.digest;
    }
    theirs.problem = problem_of(peer);
  }
  std::ranges::sort(status.peers, {}, [](const PeerStatus& peer) { return peer.member.name; });
  return status;
}

}  // namespace patchfs
