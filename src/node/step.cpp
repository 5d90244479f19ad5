// What a node does by itself: showing, retiring, promising, collecting and committing.
#include <algorithm>

#include "node/state.h"

namespace patchfs {

namespace {

// What a patch can cost on disk, with the pages that it dirties, once it is held and once shown.
constexpr std::uint64_t kRowsPerWireByte = 16;
constexpr std::uint64_t kRowBytesPerPatch = 16 * kKiB;

}  // namespace

Effects Node::step() {
  State& state = *state_;
  const Instant now = state.environment.clock.now();
  Effects effects;
  std::optional<Instant> volume_due;
  if (state.volume && is_ready()) {
    volume_due = state.volume->tick();
    effects.tidied = state.volume->take_tidied();
  }
  if (now >= state.work_due) state.work_due = state.work(effects);
  effects.wake =
      std::min({state.work_due, volume_due.value_or(Instant::max()), state.commit(effects)});
  state.limit_volume();
  return effects;
}

Instant Node::State::work(Effects& effects) {
  const Instant now = environment.clock.now();
  if (now - disk_measured >= environment.tuning.sync.heartbeat) {
    disk = environment.segments.space();
    disk_measured = now;
  }
  Instant wake = Instant::max();
  // All of these write, so they wait for a full buffer as any writer does.
  if (!copy.progress() && !logs.all().empty() && !is_congested()) {
    const bool showed = show_patches(effects);
    if (const std::optional<Acknowledge> owed = queue.attend_to_removals()) {
      issue(*owed);
      if (volume) volume->look_for_twins();  // It may be the heir of their author now.
    }
    const bool retired = retire_patches();
    const bool compacted = chunks.compact();
    if (volume) wake = collector.tick(frontiers.collectable());
    wake = std::min(wake, make_promise());
    if (showed || retired || compacted) wake = now;
  }
  wake = std::min(wake,
                  replicator.send({is_congested(), is_full(), room_for_peers() / kRowsPerWireByte},
                                  effects.sends));
  list_contacts(effects);
  std::erase_if(answers, [&](auto& answer) {
    if (answer.first <= pacer.durable()) effects.sends.push_back(std::move(answer.second));
    return answer.first <= pacer.durable();
  });
  effects.fetched = replicator.take_fetched();
  if (effects.fetched && volume) volume->look_for_twins();
  return wake;
}

// True if there is more to do at once.
bool Node::State::show_patches(Effects& effects) {
  if (withdrawing && !withdrawn) return false;
  // Missing bytes never stall a log for good: it may hold the very deletions that make room.
  const auto at_hand = [&](const ChunkId& chunk) {
    if (chunks.holds(chunk) || is_full() || fetcher.is_lost(chunk)) return true;
    fetcher.hurry(chunk);
    return false;
  };
  const Queue::Progress progress = queue.prepare(at_hand, room_for_peers() / kRowBytesPerPatch);
  if (progress != Queue::Progress::ready) return progress == Queue::Progress::working;

  if (!volume) {
    queue.show();
    return true;
  }
  if (!withdrawing) {
    if (Stale stale = volume->preview(); !stale.empty()) {
      effects.withdraw = withdrawing = std::move(stale);
      withdrawn = false;
      return false;
    }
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
  // A newcomer's first promise says that it has finished copying the record.
  const bool is_copied = std::ranges::any_of(invitations.newcomers(), [&](const Member& newcomer) {
    const Log* log = logs.find(newcomer.id());
    return log != nullptr && !log->removal && frontiers.latest(newcomer.id()).promise.serial == 0;
  });
  const bool retired = !is_copied && queue.retire(frontiers.settled());
  frontiers.advance();
  return logs.drop(frontiers.horizon()) || retired;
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

}  // namespace patchfs
