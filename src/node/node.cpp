#include "node/node.h"

#include <algorithm>

#include "node/reserve.h"
#include "node/state.h"

namespace patchfs {
namespace {

// A row can dirty a page and its neighbours, and the pages that a commit frees are of no use to the
// next. So commits need this many times the memory of their rows.
constexpr std::uint64_t kCommitGrowth = 512;
// Retiring gives room back, so it may go on where writers must wait, down to the same floor.
constexpr std::uint64_t kRetirementGrowth = 64;
constexpr std::uint64_t kMinCommitBytes = 32 * kKiB;

// A queued patch needs about this much more room before it gives any back.
constexpr std::uint64_t kRetirementBytes = 1 * kKiB;
constexpr std::uint64_t kMinJammedPatches = 1000;
// And history keeps up to this much of a deletion.
constexpr std::uint64_t kHistoryBytesPerPatch = 2 * kKiB;

std::uint64_t draw(std::uint64_t seed, ByteView purpose) { return checksum(purpose, seed) | 1; }

}  // namespace

Node::State::State(const Environment& given)
    : environment(given),
      store(given.database),
      chunks(store.rows(), given.segments, given.key, given.tuning.chunks, given.delegate),
      logs(store.rows(), chunks, given.identity, given.tuning.queue),
      queue(store.rows(), logs, chunks,
            {given.clock, draw(given.seed, "incarnation"),
             [this](const Patch& patch) {
               if (cache) cache->issued(patch);
               if (volume && std::holds_alternative<Create>(patch.change))
                 volume->locks().note_created(patch.id.number);
               if (environment.on_issue) environment.on_issue(patch);
             }},
            given.tuning.queue),
      frontiers(store.rows(), logs, queue, given.identity),
      fetcher(chunks, given.clock, given.tuning.sync),
      copy(store.rows(), queue),
      replicator({store.rows(), logs, queue, chunks, frontiers, fetcher, copy, given.clock,
                  [this](NodeId node) { return ticket_for(node); }},
                 draw(given.seed, "streams"), given.tuning.sync),
      invitations(store.rows(), logs, queue.tree(), given.key, given.clock),
      foresight(queue.tree(), chunks, given.clock, given.tuning.chunks),
      absences(store.rows(), replicator, frontiers, given.clock, given.tuning.sync),
      collector(queue, logs, given.clock, environment.tuning),
      historian(store.rows(), queue, given.clock, environment.tuning),
      pacer(environment.tuning),
      disk(given.segments.space()),
      spare_bytes(given.database.spare_bytes()) {
  const auto fetch = [this](const ChunkId& chunk) {
    fetcher.hurry(chunk);
    work_due = {};
  };
  if (given.key != nullptr) {
    const Locks::Company company{[this](NodeId node) { return reaches(node); },
                                 [this] { return is_member(); }, [this] { return steward(); }};
    volume.emplace(
        Volume::Parts{queue, logs, chunks, *given.key, given.clock, fetch, store.rows(), company},
        given.tuning.volume);
  }
  open_cache();
  limit_volume();
}

void Node::State::open_cache() {
  if (!volume || logs.find(logs.self()) == nullptr || !logs.own().member.cache) return;
  cache.emplace(Cache::Parts{store.rows(), queue, chunks, fetcher, environment.clock},
                environment.cache_bytes, environment.tuning.chunks.segment_bytes);
  volume->set_watcher(*cache);
}

std::size_t Node::State::waiting_bytes() const {
  return store.rows().writes().memory_bytes + chunks.usage().unfrozen_bytes;
}

std::uint64_t Node::State::room_for_data() const {
  return std::min(room_on_disk(), room_in_limit());
}

std::uint64_t Node::State::room_in_limit() const {
  const ChunkStore::Usage usage = chunks.usage();
  return max_stored_bytes - std::min(max_stored_bytes, usage.stored_bytes + usage.unfrozen_bytes +
                                                           usage.frozen_bytes - usage.moving_bytes);
}

std::uint64_t Node::State::room_on_disk() const {
  const std::uint64_t reserve = reserve_of(disk.total_bytes);
  // Most of the reserve is for rows, which spare pages serve as well.
  const std::uint64_t kept = reserve - std::min(spare_bytes, reserve / 4 * 3);
  const std::uint64_t claimed = kept + history_claim_bytes + waiting_bytes() +
                                chunks.usage().frozen_bytes +
                                (pacer.is_frozen() ? frozen.rows->memory_bytes : 0);
  return disk.free_bytes - std::min(disk.free_bytes, claimed);
}

Segments::Space Node::State::space() const {
  return {std::min(disk.total_bytes - reserve_of(disk.total_bytes), max_stored_bytes),
          pacer.error() ? 0 : room_for_data()};
}

// A commit that does not fit would hold up all later ones, even those that free space.
std::uint64_t Node::State::commit_limit(std::uint64_t growth) const {
  return std::max(room_for_rows() / growth, kMinCommitBytes);
}

bool Node::State::is_buffer_below(std::uint64_t limit) const {
  return waiting_bytes() < environment.tuning.buffer_bytes &&
         store.rows().writes().memory_bytes < limit;
}

bool Node::State::is_congested() const { return !is_buffer_below(commit_limit(kCommitGrowth)); }

std::uint64_t Node::State::retirement_limit() const { return commit_limit(kRetirementGrowth); }

bool Node::State::is_cramped() const {
  // With a depot, history takes no room on the disk.
  const bool is_disk_short =
      room_on_disk() < reserve_of(disk.total_bytes) &&
      (chunks.depot() == nullptr || !chunks.depot()->outlook().takes_segments);
  return !cache && (is_disk_short || room_in_limit() < reserve_of(max_stored_bytes));
}

std::uint64_t Node::State::queued_patches() const {
  std::uint64_t queued = 0;
  for (const auto& [node, log] : logs.all()) queued += log.shown - log.retired;
  return queued;
}

bool Node::State::keeps_history() const {
  return queue.settings().history().count() > 0 || !queue.archive().cuts().empty();
}

void Node::State::claim_room_for_history() {
  history_claim_bytes = keeps_history() ? queued_patches() * kHistoryBytesPerPatch : 0;
}

// Even a deletion takes room until it retires. A long queue must leave enough for that. With
// history it takes room afterwards too, and must leave enough to shorten history.
bool Node::State::is_jammed() const {
  if (!is_full()) return false;
  const std::uint64_t reserve = reserve_of(disk.total_bytes);
  if (keeps_history() && room_for_rows() < reserve / 4 * 3 + history_claim_bytes) return true;
  const std::uint64_t queued = queued_patches();
  const std::uint64_t needed = std::min(reserve / 2, queued * kRetirementBytes);
  return queued >= kMinJammedPatches && (pacer.error() || room_for_rows() < needed);
}

// What the rows of other members' patches may take. The rest keeps commits working, also when
// the queue retires into history. But only retiring ends that claim, so what it waits for may use
// it.
Node::State::PeersRoom Node::State::room_for_peers() const {
  const std::uint64_t room =
      room_for_rows() - std::min(room_for_rows(), reserve_of(disk.total_bytes) / 4);
  const std::uint64_t unclaimed = room - std::min(room, history_claim_bytes);
  const bool is_short = unclaimed < kRowBytesPerPatch && room >= kRowBytesPerPatch;
  const std::optional<NodeId> laggard = is_short ? frontiers.laggard() : std::nullopt;
  if (!laggard) return {unclaimed};
  // A removed member's log ends by patches in all the others.
  return {room, logs.all().at(*laggard).removal ? std::nullopt : laggard};
}

void Node::State::limit_volume() {
  if (!volume) return;
  volume->set_full(is_full());
  volume->set_cache_full(cache && cache->room_to_write() == Cache::Room::none);
  volume->set_jammed(is_jammed());
}

void Node::State::flush_volume() {
  if (volume) volume->flush();
}

void Node::State::issue(Change change) {
  flush_volume();
  queue.issue(std::move(change), environment.clock.wall());
  work_due = {};
}

Node::Node(const Environment& environment) : state_(std::make_unique<State>(environment)) {}

Node::~Node() = default;

void Node::found(const Member& self, std::uint32_t root_uid, std::uint32_t root_gid) {
  PATCHFS_ASSERT(state_->logs.all().empty() && self.id() == state_->logs.self());
  state_->logs.set({.member = self});
  state_->issue(Create{.mode = S_IFDIR | 0755, .uid = root_uid, .gid = root_gid});
  // Retired at once, so that every copy of the record has a root.
  state_->queue.retire(state_->frontiers.settled());
}

void Node::join(const Welcome& welcome) {
  PATCHFS_ASSERT(state_->logs.all().empty());
  state_->logs.set({.member = welcome.newcomer});
  state_->logs.set({.member = welcome.sponsor});
  state_->open_cache();
  state_->copy.begin();
  state_->work_due = {};
}

bool Node::is_ready() const { return state_->is_ready(); }

const Member& Node::self() const { return state_->logs.own().member; }

Volume& Node::volume() { return state_->volume.value(); }

void Node::receive(const Frame& frame) {
  State& state = *state_;
  state.work_due = {};
  if (!state.replicator.receive(frame.peer, frame.bytes) && is_ready()) {
    state.receive_from_outsider(frame);
  }
}

CommitId Node::flush() {
  state_->flush_volume();
  return state_->pacer.hurry(state_->waiting_bytes() > 0);
}

CommitId Node::durable() const { return state_->pacer.durable(); }

const std::optional<Error>& Node::commit_error() const { return state_->pacer.error(); }

bool Node::is_congested() const {
  if (commit_error()) return false;
  return state_->is_congested() || awaits_disk();
}

bool Node::awaits_disk() const { return state_->room_on_disk() == 0 && state_->expects_room(); }

bool Node::awaits_room() const {
  return state_->cache && state_->cache->room_to_write() == Cache::Room::coming &&
         !state_->is_full();
}

Result<void> Node::resize_cache(std::uint64_t bytes) {
  if (!state_->cache)
    return fail(std::errc::operation_not_supported,
                "this node is a server, which keeps all file data\nOnly a cache has a size.");
  state_->work_due = {};
  return state_->cache->resize(bytes);
}

void Node::set_limits(std::uint64_t bytes_per_second, std::uint64_t stored_bytes) {
  state_->replicator.set_bandwidth(bytes_per_second);
  state_->max_stored_bytes = stored_bytes == 0 ? UINT64_MAX : stored_bytes;
  state_->work_due = {};
}

std::map<NodeId, Meter::Count> Node::traffic() const { return state_->replicator.meter().all(); }

void Node::save_traffic() { state_->replicator.meter().save(); }

Segments::Space Node::space() const { return state_->space(); }

SyncPoint Node::sync_point() {
  const CommitId commit = flush();
  state_->work_due = {};
  return state_->awaited.emplace(
      SyncPoint{commit, state_->logs.own().held, state_->logs.own().held_stamp});
}

void Node::set(const Settings& settings) { state_->issue(settings); }

void Node::issue(const Snapshot& snapshot) { state_->issue(snapshot); }

std::shared_ptr<void> Node::hold_retirement() {
  std::shared_ptr<void> hold = state_->retirement_hold.lock();
  if (!hold) state_->retirement_hold = hold = std::make_shared<bool>();
  return hold;
}

bool Node::awaits_bytes() const { return state_->fetcher.awaits_urgent(); }

const Queue& Node::queue() const { return state_->queue; }

const Logs& Node::logs() const { return state_->logs; }

const VolumeKey& Node::key() const { return *state_->environment.key; }

bool Node::reaches(NodeId member) const {
  return member == state_->logs.self() || state_->reaches(member);
}

const View& Node::tree() const { return state_->queue.tree(); }

Marks Node::shown() const {
  Marks marks;
  for (const auto& [node, log] : state_->logs.all()) marks.push_back({node, log.shown});
  return marks;
}

ChunkStore& Node::chunks() { return state_->chunks; }

}  // namespace patchfs
