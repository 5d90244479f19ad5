// The half of Replicator that decides what to send.
#include "sync/replicator.h"

#include <algorithm>
#include <ctime>

#include "core/time_text.h"

namespace patchfs {
namespace {

constexpr std::size_t kPiecesPerSlice = 16;
// A plan takes time in proportion to the members, and so does the rest before the next.
constexpr std::size_t kPlansPerHeartbeat = 50;
constexpr std::size_t kMembersAtFullRate = 40;

constexpr ByteView kRefusalPrefix = "refusal ";  // Then the peer that says so.

// Whether the peer would act on the difference. The rest can wait for the heartbeat.
bool is_news(const Report& report, const Report& last, NodeId self) {
  const auto gist = [](const Report& of) {
    return std::tuple(of.stream, of.hears, of.full, of.missing == 0, of.copy_after.has_value(),
                      of.restored, of.branched, of.wants_whole);
  };
  const auto is_same = [&](const LogReport& one, const LogReport& other) {
    return one.wanted == other.wanted && one.hops == other.hops && one.imports == other.imports &&
           one.safe == other.safe && one.kept == other.kept &&
           (one.shown == other.shown || one.node == self);
  };
  const bool runs_low = report.credit > last.credit &&
                        report.credit - last.credit >= (report.credit - report.received) / 8;
  return gist(report) != gist(last) || !std::ranges::equal(report.logs, last.logs, is_same) ||
         runs_low;
}

}  // namespace

Replicator::Replicator(Parts parts, std::uint64_t seed, const SyncTuning& tuning)
    : parts_(std::move(parts)),
      tuning_(tuning),
      random_(seed),
      routes_(parts_.logs, parts_.frontiers, tuning),
      custody_(parts_.logs, parts_.chunks),
      neighbours_(parts_.logs, routes_, parts_.clock, tuning),
      lineage_(parts_.rows, parts_.logs, parts_.frontiers, parts_.clock, parts_.queue.incarnation(),
               tuning.silence),
      meter_(parts_.rows),
      throttle_(parts_.clock),
      is_silent_(is_superseded()),
      standing_(current_standing()) {
  custody_.freeze();
  custody_.thaw();
}

Standing Replicator::current_standing() const {
  const Frontiers::Latest& own = parts_.frontiers.latest(parts_.logs.self());
  Standing standing{.missing = parts_.chunks.usage().missing_chunks,
                    .record = parts_.queue.state().record,
                    .promise = own.promise.serial,
                    .signed_promise = own.wire};
  for (const auto& [node, log] : parts_.logs.all()) {
    standing.shown[node] = log.shown;
    if (log.removal) standing.removed.insert(node);
  }
  return standing;
}

void Replicator::freeze() {
  meter_.save();
  frozen_ = current_standing();
  custody_.freeze();
}

void Replicator::thaw() {
  custody_.thaw();
  if (standing_.shown != frozen_.shown) resume_feeds();
  standing_ = std::move(frozen_);
  has_news_ = true;
}

void Replicator::resume_feeds() {
  for (auto& [node, peer] : peers_) {
    if (peer.sending) peer.sending->is_drained = false;
  }
}

void Replicator::set_bandwidth(std::uint64_t bytes_per_second) {
  throttle_.set_rate(bytes_per_second);
  heartbeat_due_ = {};
}

void Replicator::meet_members() {
  if (std::exchange(met_roster_, parts_.logs.roster_changes()) == parts_.logs.roster_changes()) {
    return;
  }
  for (const auto& [node, log] : parts_.logs.all()) {
    if (node == parts_.logs.self()) continue;
    if (!peers_.contains(node)) {
      const bool is_near = log.member.site == parts_.logs.own().member.site;
      peers_.try_emplace(node, log, is_near, draw()).first->second.refusal =
          parts_.rows.get(Table::meta, make_key(kRefusalPrefix, node)).value_or("");
      by_key_.emplace(log.member.transport_key, node);
    }
    if (log.removal) {
      restart_inlet(peers_.at(node));
      peers_.at(node).sending.reset();
    }
  }
  neighbours_.choose(peers_, false);
  contacts_changed_ = has_news_ = true;
}

void Replicator::set_refusal(Peer& peer, const std::string& refusal) {
  if (std::exchange(peer.refusal, refusal) == refusal) return;
  Bytes key = make_key(kRefusalPrefix, peer.node);
  refusal.empty() ? parts_.rows.erase(Table::meta, std::move(key))
                  : parts_.rows.put(Table::meta, std::move(key), refusal);
}

std::vector<Contact> Replicator::contacts() const {
  std::vector<Contact> contacts;
  for (const auto& [node, peer] : peers_) {
    const Member& member = peer.log.member;
    if (!is_silent_)
      contacts.push_back({member.transport_key, neighbours_.dials(node) ? member.address : ""});
  }
  return contacts;
}

bool Replicator::reaches(NodeId node) const {
  const auto peer = peers_.find(node);
  return routes_.of(node).hops > 0 || (peer != peers_.end() && peer->second.connected);
}

bool Replicator::reaches_all_servers() const {
  return std::ranges::all_of(parts_.logs.all(), [&](const auto& log) {
    return !log.second.is_server() || reaches(log.first);
  });
}

bool Replicator::has_server() const {
  return std::ranges::any_of(connected_, [](const Peer* peer) { return peer->log.is_server(); });
}

// A server of this site is given up sooner, since the others wait to take over its share.
bool Replicator::is_heard(const Peer& peer) const {
  const Duration silence = peer.is_near ? tuning_.silence * 3 / 5 : tuning_.silence;
  return peer.heard && parts_.clock.now() - *peer.heard < silence;
}

void Replicator::post(const Peer& peer, const Envelope& envelope) {
  const Lane lane = std::holds_alternative<Piece>(envelope.body) ? Lane::bulk : Lane::urgent;
  outbox_.push_back({peer.log.member.transport_key, lane, to_frame(envelope)});
  // To a peer that is away, it goes nowhere.
  if (!is_heard(peer)) return;
  meter_.add(peer.node, {.out_bytes = outbox_.back().bytes.size()});
  throttle_.sent(peer, outbox_.back().bytes.size());
}

void Replicator::find_connected() {
  const Instant now = parts_.clock.now();
  connected_.clear();
  for (auto& [node, peer] : peers_) {
    if (!peer.heard) continue;
    const bool connected = is_heard(peer) && peer.report.hears == parts_.queue.incarnation() &&
                           peer.split.empty() && peer.refusal.empty() && !peer.log.removal &&
                           !is_superseded() && !neighbours_.parts_from(node);
    if (std::exchange(peer.connected, connected) != connected) {
      peer.connected_since = now;
      has_news_ = true;
    }
    if (connected) connected_.push_back(&peer);
  }
}

Instant Replicator::send(Appetite appetite, std::vector<Frame>& frames) {
  const Instant now = parts_.clock.now();
  has_news_ |=
      appetite.is_full() != appetite_.is_full() || appetite.congested != appetite_.congested;
  appetite_ = appetite;
  data_bytes_left_ = appetite.data_bytes;
  meet_members();
  find_connected();
  // It first tells the peers that it has heard, so that their operators know too.
  if (!is_silent_ && is_superseded() && now - *lineage_.superseded() > 2 * tuning_.heartbeat) {
    is_silent_ = contacts_changed_ = true;
  }
  if (is_silent_) return now + tuning_.heartbeat;

  const std::size_t shares = std::max<std::size_t>(connected_.size(), 1);
  const std::uint64_t window_bytes = std::max(tuning_.window_bytes / shares, tuning_.piece_bytes);
  for (auto& [node, peer] : peers_) {
    if (!peer.mistake.empty() && now - peer.mistake_at > tuning_.silence) peer.mistake.clear();
    // A peer that sends what we refuse would send it again at once, so it waits a while.
    if (!appetite.congested && peer.mistake.empty()) {
      peer.credit = peer.inlet.received() + std::min(window_bytes, appetite.room_bytes / shares);
    }
  }
  const bool has_more = send_data(window_bytes);
  const Instant next_plan = plan();
  send_wants();
  std::ranges::move(std::exchange(outbox_, {}), std::back_inserter(frames));
  return std::min(has_more ? now : next_plan, throttle_.take_wake());
}

// Peers take turns at being first, since the first may use up the bandwidth. True if there may be
// more to send at once.
bool Replicator::send_data(std::uint64_t window_bytes) {
  for (auto& [node, peer] : peers_) send_urgent_chunks(peer);
  bool has_more = false;
  auto next = peers_.upper_bound(last_served_);
  for (std::size_t count = 0; count < peers_.size(); ++count, ++next) {
    if (next == peers_.end()) next = peers_.begin();
    auto& [node, peer] = *next;
    if (peer.connected && standing_.shown.contains(node))
      has_more |= send_pieces(peer, window_bytes);
  }
  return has_more;
}

void Replicator::send_urgent_chunks(Peer& peer) {
  std::erase_if(peer.urgent, [&](const ChunkId& chunk) {
    if (parts_.chunks.summon(chunk) || throttle_.allowance(peer) == 0) return false;
    post(peer, answer_for<Envelope>(chunk, parts_.chunks));
    return true;
  });
}

// Chooses routes and neighbours, and sends reports and promises. Returns when to call again.
Instant Replicator::plan() {
  const Instant now = parts_.clock.now();
  const bool beat = now >= heartbeat_due_;
  const Instant rested =
      planned_ + tuning_.heartbeat / kPlansPerHeartbeat * (1 + peers_.size() / kMembersAtFullRate);
  if (!beat && !has_news_) return heartbeat_due_;
  if (!beat && now < rested) return std::min<Instant>(rested, heartbeat_due_);
  has_news_ = false;
  planned_ = now;

  if (!parts_.copy.progress()) {
    routes_.choose(connected_, appetite_.is_full(), now);
    if (const NodeId self = parts_.logs.self(); appetite_.first_unsent > 0) {
      custody_.note_safe(std::min(appetite_.first_unsent - 1, standing_.shown_of(self)));
    }
    custody_.review(connected_);
  }
  if (beat) {
    heartbeat_due_ = now + tuning_.heartbeat;
    throttle_.measure();
    contacts_changed_ |= neighbours_.choose(peers_, true);
  }
  const std::vector<LogReport> logs = report_logs();
  for (auto& [node, peer] : peers_) {
    // They may have been asked for, with no batch behind them.
    if (now - peer.inlet_heard > tuning_.silence) unpin_early_chunks(peer);
    // Others get on with it, so what was found was of a copy, or of a report that came late.
    if (!peer.split.empty() && !is_heard(peer) && routes_.of(node).hops > 0) peer.split.clear();
    if (!is_heard(peer) && !(neighbours_.dials(node) && (beat || peer.reported.serial == 0)))
      continue;
    if (!peer.log.removal) {
      send_report(peer, report_for(peer, logs), beat);
      if (peer.connected && standing_.shown.contains(node)) send_promises(peer);
    } else if (beat && !is_superseded() && standing_.removed.contains(node)) {
      post(peer,
           {Refusal{dismissal_of(peer), is_heard(peer) ? parts_.ticket_for(node) : std::nullopt}});
    }
  }
  return heartbeat_due_;
}

std::string Replicator::dismissal_of(const Peer& peer) const {
  const Removal& removal = *peer.log.removal;
  return fmt::format("by {} on {}{}", parts_.logs.name_of(removal.by),
                     format_time({Tag{.time = removal.time}.second()}),
                     removal.lapsed ? ", for being away too long" : "");
}

// What is the same for every peer.
std::vector<LogReport> Replicator::report_logs() const {
  std::vector<LogReport> logs;
  if (parts_.copy.progress()) return logs;
  for (const auto& [node, log] : parts_.logs.all()) {
    const Route route = routes_.of(node);
    LogReport& ours = logs.emplace_back(node, log.held, standing_.shown_of(node));
    // A cache is no relay. It passes a log on only to a server that can get it nowhere else.
    if (!parts_.logs.own().member.cache) {
      ours.hops = route.hops;
      ours.imports = route.imports;
    }
    if (log.member.cache && !log.removal) {
      ours.safe = custody_.safe(node);
      ours.kept = custody_.kept(node);
    }
    ours.lacks = log.dropped > log.passed ? log.dropped : 0;
    if (node == parts_.logs.self()) {
      ours.held = ours.shown;
    } else {
      ours.promise = parts_.frontiers.latest(node).promise.serial;
      if (!log.end) ours.chain = brief(log.chain);
    }
  }
  return logs;
}

Report Replicator::report_for(const Peer& peer, std::vector<LogReport> logs) const {
  for (LogReport& log : logs) {
    log.wanted = peer.connected && routes_.of(log.node).source == peer.node;
    if (log.node == parts_.logs.self() && peer.node == routes_.home()) log.hops = 1;
  }
  Report report{
      .stream = peer.inlet.stream(),
      .received = peer.inlet.received(),
      .credit = peer.credit,
      .logs = std::move(logs),
      .hears = is_heard(peer) && !neighbours_.parts_from(peer.node) ? peer.incarnation : 0,
      .full = appetite_.is_full(),
      .missing = standing_.missing,
      .record = standing_.record,
      .restored = is_superseded() ? Restored::sender : peer.restored,
      .branched = peer.branched,
      .incarnation = parts_.queue.incarnation(),
      .serial = peer.reported.serial + 1,
      .wants_whole = peer.is_report_stale,
      .rate = throttle_.rate_for(peer)};
  if (const auto& progress = parts_.copy.progress()) report.copy_after = progress->after;
  const Frontiers::Latest& theirs = parts_.frontiers.latest(peer.node);
  if (theirs.promise.serial > 0 && theirs.promise.incarnation != report.hears)
    report.yours = theirs.wire;
  return report;
}

void Replicator::send_report(Peer& peer, Report report, bool beat) {
  if (!beat && !peer.awaits_answer && !peer.wants_whole &&
      !is_news(report, peer.reported, parts_.logs.self())) {
    return;
  }
  if (beat) {
    // They may have been lost. But the peer confirms one only with its next heartbeat.
    std::erase_if(peer.promises_sent, [&](const auto& sent) {
      return parts_.clock.now() - sent.second.at >= tuning_.heartbeat;
    });
    if (peer.connected && peer.sending && peer.sending->outlet.sent() != peer.report.received) {
      post(peer, {peer.sending->outlet.probe()});
    }
  }
  const Report last = std::exchange(peer.reported, report);
  report.partial = !peer.wants_whole && report.hears != 0 && report.hears == last.hears;
  if (report.partial) {
    std::erase_if(report.logs, [&](const LogReport& log) { return log == last.of(log.node); });
  }
  peer.wants_whole = peer.awaits_answer = false;
  post(peer, {std::move(report)});
}

void Replicator::send_promises(Peer& peer) {
  for (const LogReport& theirs : peer.report.logs) {
    if (!theirs.wanted) continue;
    const bool own = theirs.node == parts_.logs.self();
    const Frontiers::Latest& latest = parts_.frontiers.latest(theirs.node);
    const std::uint64_t serial = own ? standing_.promise : latest.promise.serial;
    if (serial <= theirs.promise) continue;
    Peer::SentPromise& sent = peer.promises_sent[theirs.node];
    if (sent.serial == serial) continue;
    sent = {serial, parts_.clock.now()};
    post(peer, {own ? standing_.signed_promise : latest.wire});
  }
}

// True if there may be more to send at once.
bool Replicator::send_pieces(Peer& peer, std::uint64_t window_bytes) {
  if (!peer.sending || peer.sending->is_drained) return false;
  Outlet& outlet = peer.sending->outlet;
  const Stock stock{parts_.rows, parts_.logs, parts_.queue, parts_.chunks, standing_, tuning_};
  const std::uint64_t limit =
      std::min(peer.report.credit, std::min(peer.report.received, outlet.sent()) + window_bytes);
  for (std::size_t count = 0; count < kPiecesPerSlice; ++count) {
    const std::size_t allowance = throttle_.allowance(peer);
    if (outlet.sent() >= limit || allowance == 0) return false;
    std::optional<Piece> piece =
        outlet.next(std::min({limit - outlet.sent(), tuning_.piece_bytes, allowance}),
                    [&] { return peer.sending->feed.next(stock, peer.report); });
    peer.sending->is_drained = !piece;
    if (!piece) return false;
    post(peer, {*std::move(piece)});
    last_served_ = peer.node;
  }
  return true;
}

void Replicator::send_wants() {
  std::vector<Fetcher::Source> sources;
  for (const Peer* peer : connected_) {
    // Wants name a stream, which the peer must have heard of.
    if (!peer->report.copy_after) {
      using enum Fetcher::Tier;
      sources.push_back({peer->node, peer->reported.stream, peer->inlet_heard,
                         peer->log.member.cache ? cache
                         : peer->is_near        ? near_server
                                                : far_server});
    }
  }
  const bool room = !appetite_.is_full() && !parts_.copy.progress();
  for (auto& [node, want] : parts_.fetcher.plan(sources, room)) {
    post(peers_.at(node), {std::move(want)});
  }
}

}  // namespace patchfs
