// The half of Replicator that decides what to send.
#include "sync/replicator.h"

#include <algorithm>

namespace patchfs {
namespace {

constexpr std::size_t kPiecesPerSlice = 16;
constexpr int kReportsPerHeartbeat = 50;  // At most.

}  // namespace

Replicator::Replicator(Parts parts, std::uint64_t seed, const SyncTuning& tuning)
    : parts_(parts), tuning_(tuning), random_(seed), standing_(current_standing()) {}

Standing Replicator::current_standing() const {
  const Frontiers::Latest& own = parts_.frontiers.latest(parts_.logs.self());
  Standing standing{.missing = parts_.chunks.usage().missing_chunks,
                    .record = parts_.queue.state().record,
                    .promise = own.promise.serial,
                    .signed_promise = own.wire};
  for (const auto& [node, log] : parts_.logs.all()) standing.shown[node] = log.shown;
  return standing;
}

void Replicator::meet_members() {
  if (peers_.size() + 1 >= parts_.logs.all().size()) return;
  for (const auto& [node, log] : parts_.logs.all()) {
    if (node != parts_.logs.self())
      peers_.try_emplace(node, node, log.member.transport_key, draw());
  }
}

bool Replicator::is_heard(const Peer& peer) const {
  return peer.heard && parts_.clock.now() - *peer.heard < tuning_.silence;
}

void Replicator::post(const Peer& peer, const Envelope& envelope) {
  const Lane lane = std::holds_alternative<Piece>(envelope.body) ? Lane::bulk : Lane::urgent;
  outbox_.push_back({peer.key, lane, to_frame(envelope)});
}

Instant Replicator::send(Appetite appetite, std::vector<Frame>& frames) {
  const Instant now = parts_.clock.now();
  appetite_ = appetite;
  meet_members();
  std::size_t connected = 0;
  for (auto& [node, peer] : peers_) {
    peer.connected = is_heard(peer) && peer.report.hears_you && peer.split.empty();
    connected += peer.connected ? 1 : 0;
    if (now - peer.mistake_at > tuning_.silence) peer.mistake.clear();
  }
  choose_sources();

  const std::uint64_t window_bytes =
      std::max(tuning_.window_bytes / std::max<std::size_t>(connected, 1), tuning_.piece_bytes);
  Instant wake = now + tuning_.heartbeat;
  for (auto& [node, peer] : peers_) {
    // A peer that sends what we refuse would send it again at once, so it waits a while.
    if (!appetite.congested && peer.mistake.empty())
      peer.credit = peer.inlet.received() + window_bytes;
    wake = std::min(wake, send_report(peer));
    if (!peer.connected || !standing_.shown.contains(node)) continue;
    send_promises(peer);
    if (send_pieces(peer, window_bytes)) wake = now;
  }
  send_wants();
  std::ranges::move(std::exchange(outbox_, {}), std::back_inserter(frames));
  return wake;
}

void Replicator::choose_sources() {
  if (parts_.copy.progress()) return;
  for (const auto& [origin, origin_peer] : peers_) {
    const std::uint64_t held = parts_.logs.all().at(origin).held;
    const std::uint64_t promise = parts_.frontiers.latest(origin).promise.serial;
    const auto merit = [&, node = origin](const Peer& peer) {
      const LogReport theirs = peer.report.of(node);
      const auto current = sources_.find(node);
      return std::tuple(peer.connected, peer.node == node, theirs.shown > held,
                        theirs.shown <= held && theirs.promise > promise,
                        current != sources_.end() && current->second == peer.node);
    };
    const Peer* best = &origin_peer;
    for (const auto& [node, peer] : peers_) {
      if (!origin_peer.connected && merit(peer) > merit(*best)) best = &peer;
    }
    sources_[origin] = best->node;
  }
}

Report Replicator::report_for(const Peer& peer) const {
  Report report{.stream = peer.inlet.stream(),
                .received = peer.inlet.received(),
                .credit = peer.credit,
                .hears_you = is_heard(peer),
                .full = appetite_.full,
                .missing = standing_.missing,
                .record = standing_.record,
                .restored = peer.restored};
  if (const auto& progress = parts_.copy.progress()) {
    report.copy_after = progress->after;
    return report;
  }
  for (const auto& [node, log] : parts_.logs.all()) {
    const std::uint64_t shown = standing_.shown_of(node);
    if (node == parts_.logs.self()) {
      report.logs.push_back({node, shown, shown});
      continue;
    }
    const auto source = sources_.find(node);
    report.logs.push_back({node, log.held, shown, parts_.frontiers.latest(node).promise.serial,
                           source != sources_.end() && source->second == peer.node,
                           node == peer.node ? std::optional(log.chain) : std::nullopt});
  }
  return report;
}

Instant Replicator::send_report(Peer& peer) {
  const Instant now = parts_.clock.now();
  const bool beat = now >= peer.heartbeat_due;
  if (!beat && !is_heard(peer)) return peer.heartbeat_due;
  Report report = report_for(peer);
  if (!beat) {
    if (!is_news(report, peer.reported)) return peer.heartbeat_due;
    const Instant allowed = peer.reported_at + tuning_.heartbeat / kReportsPerHeartbeat;
    if (now < allowed) return allowed;
  } else {
    peer.heartbeat_due = now + tuning_.heartbeat;
    peer.promises_sent.clear();
    if (peer.connected && peer.sending && peer.sending->outlet.sent() != peer.report.received) {
      post(peer, {peer.sending->outlet.probe()});
    }
  }
  post(peer, {report});
  peer.reported = std::move(report);
  peer.reported_at = now;
  return peer.heartbeat_due;
}

// Whether the peer would act on the difference. The rest can wait for the heartbeat.
bool Replicator::is_news(const Report& report, const Report& last) const {
  const auto gist = [](const Report& of) {
    return std::tuple(of.stream, of.hears_you, of.full, of.missing == 0, of.copy_after.has_value(),
                      of.restored);
  };
  const auto is_same = [&](const LogReport& one, const LogReport& other) {
    return one.wanted == other.wanted &&
           (one.shown == other.shown || one.node == parts_.logs.self());
  };
  const bool runs_low = report.credit > last.credit &&
                        report.credit - last.credit >= (report.credit - report.received) / 8;
  return gist(report) != gist(last) || !std::ranges::equal(report.logs, last.logs, is_same) ||
         runs_low;
}

void Replicator::send_promises(Peer& peer) {
  for (const LogReport& theirs : peer.report.logs) {
    const bool own = theirs.node == parts_.logs.self();
    const Frontiers::Latest& latest = parts_.frontiers.latest(theirs.node);
    const std::uint64_t serial = own ? standing_.promise : latest.promise.serial;
    if (!theirs.wanted || serial <= theirs.promise) continue;
    if (std::exchange(peer.promises_sent[theirs.node], serial) == serial) continue;
    post(peer, {own ? standing_.signed_promise : latest.wire});
  }
}

// True if there may be more to send at once.
bool Replicator::send_pieces(Peer& peer, std::uint64_t window_bytes) {
  if (!peer.sending) return false;
  Outlet& outlet = peer.sending->outlet;
  const Stock stock{parts_.rows, parts_.logs, parts_.queue, parts_.chunks, standing_, tuning_};
  const std::uint64_t limit =
      std::min(peer.report.credit, std::min(peer.report.received, outlet.sent()) + window_bytes);
  for (std::size_t count = 0; count < kPiecesPerSlice; ++count) {
    if (outlet.sent() >= limit) return false;
    std::optional<Piece> piece =
        outlet.next(std::min(limit - outlet.sent(), tuning_.piece_bytes),
                    [&] { return peer.sending->feed.next(stock, peer.report); });
    if (!piece) return false;
    post(peer, {*std::move(piece)});
  }
  return true;
}

void Replicator::send_wants() {
  std::vector<Fetcher::Source> sources;
  for (const auto& [node, peer] : peers_) {
    // Wants name a stream, which the peer must have heard of.
    if (peer.connected && !peer.report.copy_after) {
      sources.push_back({node, peer.reported.stream, peer.inlet_heard});
    }
  }
  const bool room = !appetite_.full && !parts_.copy.progress();
  for (auto& [node, want] : parts_.fetcher.plan(sources, room, parts_.clock.now())) {
    post(peers_.at(node), {std::move(want)});
  }
}

}  // namespace patchfs
