// What a node does by itself: showing, retiring, promising, collecting and committing.
#include <algorithm>

#include "node/reserve.h"
#include "node/state.h"

namespace patchfs {

namespace {

constexpr std::uint64_t kShowsPerRetirement = 8;

}  // namespace

Effects Node::step() {
  State& state = *state_;
  const Instant now = state.environment.clock.now();
  Effects effects;
  std::optional<Instant> volume_due;
  if (state.volume && is_ready()) {
    volume_due = state.volume->tick();
    effects.tidied = state.volume->take_tidied();
    if (state.volume->locks().take_urgency()) flush();
  }
  if ((state.cache && state.cache->take_nudge()) || now >= state.work_due)
    state.work_due = state.work(effects);
  effects.wake =
      std::min({state.work_due, volume_due.value_or(Instant::max()), state.commit(effects)});
  if (state.chunks.depot() != nullptr) effects.wake = std::min(effects.wake, state.tend_depot());
  if (state.volume && state.foresight.tend(state.volume->take_readings())) effects.wake = now;
  state.limit_volume();
  return effects;
}

Instant Node::State::work(Effects& effects) {
  const Instant now = environment.clock.now();
  if (now - disk_measured >= environment.tuning.sync.heartbeat) {
    disk = environment.segments.space();
    disk_measured = now;
  }
  claim_room_for_history();
  Instant wake = Instant::max();
  // All of these write, so they wait for a full buffer as any writer does.
  if (is_ready() && !is_congested()) {
    const bool showed = show_patches(effects);
    if (const std::optional<Acknowledge> owed = queue.attend_to_removals()) {
      issue(*owed);
      if (volume) volume->look_for_twins();  // It may be the heir of their author now.
    }
    // People wait for a backlog to show, and no one for it to retire.
    const bool retired =
        (!showed || is_full() || ++showing_steps % kShowsPerRetirement == 0) && retire_patches();
    wake = cache ? tend_cache() : Instant::max();
    const bool compacted = chunks.compact();
    // What is collected goes into history.
    if (volume && !is_jammed()) wake = std::min(wake, collector.tick(frontiers.collectable()));
    wake = std::min(wake, tend_history());
    const bool has_new_company = volume && tend_locks();
    if (volume && !cache) remove_lapsed_caches();
    ask_for_receipts();
    wake = std::min(wake, make_promise());
    if (showed || retired || compacted || has_new_company) wake = now;
  } else if (is_ready() && is_buffer_below(retirement_limit()) && retire_patches()) {
    wake = now;
  }
  wake = std::min(wake, replicator.send({is_congested(), space().free_bytes,
                                         room_for_peers().bytes / kRowsPerWireByte,
                                         cache && !cache->has_room_to_keep(),
                                         cache ? cache->unsent().first_patch().value_or(0) : 0},
                                        effects.sends));
  list_contacts(effects);
  std::erase_if(answers, [&](auto& answer) {
    if (answer.first <= pacer.durable()) effects.sends.push_back(std::move(answer.second));
    return answer.first <= pacer.durable();
  });
  effects.fetched = replicator.take_fetched() || std::exchange(has_depot_news, false);
  if (effects.fetched && volume) volume->look_for_twins();
  return wake;
}

// Missing bytes never stall a log for good: it may hold the very deletions that make room. But a
// cache can carry patches across a partition without their bytes, and those can wait for its end.
bool Node::State::may_do_without(const ChunkId& chunk) const {
  if (cache || is_full()) return true;
  const auto is_cache = [](const auto& log) {
    return log.second.member.cache && !log.second.removal;
  };
  return fetcher.is_lost(chunk) &&
         (replicator.reaches_all_servers() || std::ranges::none_of(logs.all(), is_cache));
}

// True if there is more to do at once.
bool Node::State::show_patches(Effects& effects) {
  if (withdrawing && !withdrawn) return false;
  const auto at_hand = [&](const ChunkId& chunk) {
    if (may_do_without(chunk) || chunks.holds(chunk)) return true;
    fetcher.hurry(chunk);
    return false;
  };
  const PeersRoom room = room_for_peers();
  const Queue::Progress progress =
      queue.prepare(at_hand, {room.bytes / kRowBytesPerPatch, room.only});
  if (progress != Queue::Progress::ready) return progress == Queue::Progress::working;

  if (!volume) {
    queue.show();
    return true;
  }
  if (!withdrawing) {
    if (cache && !is_full() && !cache->may_show()) return false;
    if (Stale stale = volume->preview(); !stale.empty()) {
      effects.withdraw = withdrawing = std::move(stale);
      withdrawn = false;
      return false;
    }
  }
  if (cache) {
    volume->flush();
    cache->will_show();
  }
  Stale stale = volume->show();
  if (const std::optional<Stale> earlier = std::exchange(withdrawing, std::nullopt)) {
    std::erase_if(stale.names, [&](const Stale::Name& name) {
      return std::ranges::binary_search(earlier->names, name);
    });
    effects.shown = std::move(stale);
  }
  return true;
}

bool Node::State::retire_patches() {
  const bool is_copied = !copiers().empty();
  const bool is_held =
      is_copied || !retirement_hold.expired() || (cache && cache->holds_retirement());
  const bool retired = !is_held && queue.retire(frontiers.settled(), retirement_limit());
  frontiers.advance();
  const bool swept = !is_copied && queue.archive().sweep(frontiers.horizon());
  return logs.drop(frontiers.horizon()) || retired || swept;
}

Instant Node::State::tend_history() {
  frontiers.set_cramped(is_cramped());
  if (logs.first_server() != logs.self()) return Instant::max();
  const auto is_any_cramped = [&] {
    return std::ranges::any_of(logs.all(), [&](const auto& log) {
      return !log.second.removal && frontiers.latest(log.first).promise.cramped;
    });
  };
  if (std::optional<Forget> forget = historian.tick(is_any_cramped)) issue(*std::move(forget));
  return historian.wake();
}

// A token may be due to a node that has come within reach, or from one whose log has ended.
bool Node::State::tend_locks() {
  const Instant now = environment.clock.now();
  if (now < company_due) return false;
  company_due = now + environment.tuning.sync.heartbeat / 10;
  std::uint64_t hash = 0;
  for (const auto& [node, log] : logs.all())
    hash += checksum(make_key(node), (reaches(node) ? 1 : 0) + (log.is_over() ? 2 : 0));
  if (std::exchange(company_hash, hash) == hash) return false;
  volume->locks().review_all();
  return true;
}

Instant Node::State::tend_cache() {
  const auto takes_data = [&](const auto& peer) {
    const Peer& server = peer.second;
    return server.log.is_server() && reaches(server.node) &&
           !(server.connected && server.report.full);
  };
  const Custody& custody = replicator.custody();
  const auto servers = std::ranges::count_if(replicator.peers(), takes_data);
  return cache->work({.safe = custody.safe(logs.self()),
                      .can_deliver = std::cmp_greater_equal(servers, custody.servers_needed()),
                      .disk_bytes = room_for_data()});
}

Instant Node::State::tend_depot() {
  const Instant now = environment.clock.now();
  const Tuning& tuning = environment.tuning;
  if (volume && !depot_reader)
    volume->set_watcher(
        depot_reader.emplace(queue.tree(), Supply{chunks, fetcher}, environment.clock));
  const bool has_more = depot_reader && depot_reader->tend();
  const Depot::Outlook outlook = chunks.depot()->outlook();
  chunks.set_segment_bytes(std::min(outlook.segment_bytes, tuning.chunks.segment_bytes));

  // The depot's figures and the disk's both lag.
  const ChunkStore::Usage usage = chunks.usage();
  if (!outlook.takes_segments || !outlook.problem.empty()) {
    room_expected_until = {};
  } else if (room_on_disk() > 0 ||
             outlook.unsent_bytes + usage.frozen_bytes + usage.unfrozen_bytes > 0) {
    room_expected_until = now + tuning.segment_idleness;
  }

  const std::uint64_t stored_bytes = usage.stored_bytes;
  OpenSegment open = open_segment.value_or(OpenSegment{stored_bytes, now, now});
  if (std::exchange(open.stored_bytes, stored_bytes) < stored_bytes) open.grown = now;
  const bool closes =
      now >= std::min(open.grown + tuning.segment_idleness, open.opened + tuning.segment_age) ||
      room_on_disk() == 0;
  open_segment = chunks.tend_depot(closes) ? std::optional(open) : std::nullopt;
  return has_more ? now : Instant::max();
}

void Node::State::remove_lapsed_caches() {
  if (logs.own().removal) return;
  for (const Remove& removal : absences.tick(queue.tree())) remove(removal);
}

// Members that are connected give theirs in each report.
void Node::State::ask_for_receipts() {
  if (!awaited) return;
  bool is_owed = false;
  bool is_owed_from_afar = false;
  for (const auto& [node, peer] : replicator.peers()) {
    if (peer.log.removal || has_receipt(node, *awaited)) continue;
    is_owed |= peer.log.is_server() || reaches(node);
    is_owed_from_afar |= reaches(node) && !peer.connected;
  }
  if (is_owed_from_afar) frontiers.await(awaited->number);
  if (is_owed) return;
  frontiers.await(0);
  awaited.reset();
}

Instant Node::State::make_promise() {
  const Instant now = environment.clock.now();
  const bool whole = chunks.usage().missing_chunks == 0;
  if (!frontiers.has_news(whole)) return Instant::max();
  if (now < promise_due) return promise_due;
  frontiers.promise(whole);
  // So the promises that reach a node each second do not grow with the volume.
  constexpr std::size_t kMembersPerDelay = 25;
  promise_due =
      now + environment.tuning.sync.promise_delay * (1 + logs.all().size() / kMembersPerDelay);
  return now;
}

void Node::State::list_contacts(Effects& effects) {
  const bool members_changed = replicator.take_contacts_changed();
  if (!std::exchange(invitations_changed, false) && !members_changed) return;
  effects.contacts = replicator.contacts();
  if (replicator.is_superseded()) return;
  std::ranges::copy(invitations.contacts(), std::back_inserter(*effects.contacts));
}

Instant Node::State::commit(Effects& effects) {
  const Instant now = environment.clock.now();
  const std::optional<Instant> due = pacer.due(is_congested() ? SIZE_MAX : waiting_bytes(), now);
  if (!due || now < *due) return due.value_or(Instant::max());
  if (!pacer.is_frozen()) {
    queue.save();
    replicator.freeze();
    ChunkWork& work = chunks.freeze();
    frozen = {&environment.database, &work, &store.freeze()};
  }
  pacer.began(now);
  effects.commit = frozen;
  return Instant::max();
}

void Node::committed(const Result<void>& outcome) {
  State& state = *state_;
  state.pacer.ended(outcome, state.environment.clock.now());
  if (outcome) {
    state.store.thaw();
    state.chunks.thaw();
    state.replicator.thaw();
    state.spare_bytes = state.environment.database.spare_bytes();
  }
  state.disk = state.environment.segments.space();
  state.work_due = {};
}

void Node::withdrawn() {
  state_->withdrawn = true;
  state_->work_due = {};
}

void Node::note_depot_news() {
  State& state = *state_;
  state.has_depot_news = true;
  state.disk_measured = state.work_due = {};
  state.chunks.note_depot_news();
  state.replicator.resume_feeds();
}

}  // namespace patchfs
