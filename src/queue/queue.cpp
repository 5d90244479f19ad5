#include "queue/queue.h"

#include <algorithm>

#include "tree/state.h"

namespace patchfs {
namespace {

using namespace std::chrono_literals;

constexpr ByteView kStateKey = "queue";

// Stamps this far ahead of the wall clock come from a clock that is wrong, or was.
constexpr Duration kMaxLead = 10min;
// While two clocks disagree, the slower one would begin an epoch with every patch.
constexpr Duration kMinEpoch = 1min;

// Both keep a peer's stamps from using up the later ones. No clock gives such a time, and epochs
// take decades to rise this far.
constexpr std::uint64_t kImpossibleTimeNs = UINT64_MAX / 8 * 5;
constexpr std::uint32_t kMaxEpochLead = 1 << 24;

std::uint64_t nanoseconds_of(Time time) {
  const std::int64_t seconds =
      std::clamp<std::int64_t>(time.seconds, 0, INT64_MAX / std::nano::den);
  return static_cast<std::uint64_t>(seconds) * std::nano::den + time.nanoseconds;
}

}  // namespace

std::uint64_t digest_of(Row row) { return checksum(row.value, checksum(row.key)); }

Queue::Queue(Buffer& rows, Logs& logs, ChunkStore& chunks, Author author, const QueueTuning& tuning)
    : rows_(rows),
      logs_(logs),
      chunks_(chunks),
      author_(std::move(author)),
      tuning_(tuning),
      state_(rows.load<QueueState>(Table::meta, kStateKey).value_or(QueueState{})),
      saved_state_(state_),
      tree_(rows, state_.record.settled),
      membership_(logs, tree_),
      usage_(rows),
      archive_(rows, logs, chunks),
      settings_(settings_of(tree_)),
      admit_limit_(tuning.admit_patches) {
  note_all_shown();
}

void Queue::note_all_shown() {
  for (const auto& [node, log] : logs_.all()) {
    if (node != logs_.self() && log.shown > 0) advance(newly_shown_, {node, log.shown});
  }
}

void Queue::note_membership(const Patch& patch) {
  membership_.note(patch, state_.highest);
  settings_ = settings_of(tree_);
}

std::uint64_t Queue::room_in_quota() const {
  const std::uint64_t quota = settings_.quota_bytes.value_or(0);
  return quota == 0 ? UINT64_MAX : quota - std::min(quota, usage_.total().bytes);
}

Stamp Queue::next_stamp() {
  const std::uint64_t wall_ns = nanoseconds_of(author_.clock.wall());
  const Stamp& highest = state_.highest;
  if (highest.time_ns > wall_ns + kMaxLead.count() &&
      (highest.time_ns >= kImpossibleTimeNs || !epoch_began_ ||
       author_.clock.now() - *epoch_began_ > kMinEpoch)) {
    epoch_began_ = author_.clock.now();
    return {highest.epoch + 1, wall_ns, logs_.self()};
  }
  return {highest.epoch, std::max(wall_ns, highest.time_ns + 1), logs_.self()};
}

Id Queue::issue(Change change, Time time, std::vector<ChunkId> fresh_chunks) {
  std::erase_if(newly_shown_,
                [&](Mark mark) { return mark.number <= logs_.find(mark.node)->passed; });
  Patch patch{.id = {author_.incarnation, logs_.own().held + 1},
              .stamp = next_stamp(),
              .time = time,
              .needs = std::exchange(newly_shown_, {}),
              .chunks = std::move(fresh_chunks),
              .change = std::move(change)};
  if (!std::exchange(has_issued_, true)) patch.follows = logs_.own().held_stamp;
  PATCHFS_ASSERT(is_well_formed(patch));  // Or no peer would take this log any further.
  if (witness_) witness_(patch);
  const std::uint64_t weight = logs_.append(patch);
  overlay_patch(
      rows_, state_.record.settled, patch, weight, std::nullopt, [](ByteView) {}, &usage_);
  Log& log = logs_.edit(logs_.self());
  log.shown = log.held;
  log.floor = state_.highest = patch.stamp;
  state_.bytes += weight;
  if (Membership::concerns(patch)) note_membership(patch);
  if (upcoming_) upcoming_->repair.add(patch.stamp, 0);
  if (author_.on_issue) author_.on_issue(patch);
  return patch.id;
}

Result<void> Queue::receive(const Batch& batch) {
  const auto last = batch.patches.empty() ? std::nullopt : decode<Patch>(batch.patches.back());
  if (last && last->stamp.epoch > state_.highest.epoch + kMaxEpochLead) {
    return fail(std::errc::bad_message, "it sent a patch from an epoch far in the future");
  }
  PATCHFS_TRY(logs_.accept(batch, state_.record.settled));
  state_.highest = std::max(state_.highest, logs_.all().at(batch.node).held_stamp);
  return {};
}

Queue::Progress Queue::prepare(ChunkTest at_hand, const Allowance& allowance) {
  if (!upcoming_) {
    const auto waits = [](const auto& log) { return log.second.has_unshown(); };
    if (std::ranges::none_of(logs_.all(), waits)) return Progress::idle;
    upcoming_ = std::make_unique<Upcoming>(rows_, logs_, state_.record.settled, allowance);
  }
  auto& [intake, repair, admitting] = *upcoming_;
  if (admitting) {
    // Admitting a patch costs far less than applying it.
    const std::size_t slice = std::min(10 * tuning_.slice_patches, admit_limit_ - intake.patches());
    admitting = intake.admit(slice, at_hand, repair) == slice && intake.patches() < admit_limit_;
    if (admitting) return Progress::working;
    if (intake.patches() == 0) {
      upcoming_.reset();
      return Progress::idle;
    }
  }
  return repair.run(tuning_.slice_patches) ? Progress::ready : Progress::working;
}

void Queue::catch_up() { upcoming_->repair.run(SIZE_MAX); }

const View& Queue::upcoming_tree() const { return upcoming_->repair.tree(); }

void Queue::for_each_upcoming_key(absl::FunctionRef<void(ByteView)> visit) const {
  for_each_overlaid_key(upcoming_->repair.draft().writes(), visit);
}

void Queue::show() {
  PATCHFS_ASSERT(upcoming_->repair.run(0));
  if (witness_) upcoming_->intake.for_each(witness_);
  for_each_upcoming_key([&](ByteView key) {
    if (kind_of(key) == Kind::inode) usage_.replace(tree_.get(key), upcoming_tree().get(key));
  });
  rows_.absorb(upcoming_->repair.draft().take());
  upcoming_->intake.finish(logs_, newly_shown_);
  for (const Patch& patch : upcoming_->intake.about_members()) note_membership(patch);
  state_.bytes += upcoming_->intake.bytes();
  // If set after set makes all later patches due, the next is in proportion to that work, so that a
  // backlog still costs linear time. One costly repair, as after a fork, calls for no such memory.
  const std::size_t reread_keys = upcoming_->repair.reread_keys();
  admit_limit_ = std::max(tuning_.admit_patches, std::min(reread_keys, last_reread_keys_) / 4);
  last_reread_keys_ = reread_keys;
  upcoming_.reset();
}

std::optional<Acknowledge> Queue::attend_to_removals() {
  // Patches that were admitted before a removal was known must come before the word on it.
  if (upcoming_) return std::nullopt;
  membership_.close_logs();
  return membership_.owed();
}

std::optional<Stamp> Queue::oldest() const {
  const auto row = rows_.first(Table::queue, just_after(make_key(state_.record.settled)), {});
  if (!row) return std::nullopt;
  return key_part<Stamp>(row->key);
}

bool Queue::retire(const Stamp& settled, std::size_t max_buffer_bytes) {
  RecordSummary& record = state_.record;
  if (settled <= record.settled) return false;
  // Only after a false promise. That patch could then never take its place.
  for (const auto& [node, log] : logs_.all()) {
    if (log.has_unshown() && logs_.patch(node, log.shown + 1).stamp <= settled) return false;
  }
  const Bytes end = just_after(make_key(settled));
  for (std::size_t count = 0; count < tuning_.slice_patches; ++count) {
    const auto row = rows_.first(Table::queue, just_after(make_key(record.settled)), end);
    record.settled = row ? key_part<Stamp>(row->key) : settled;
    if (!row) break;
    const auto footprint = decode_stored<Footprint>(row->value);
    std::optional<Change> change;
    if (footprint.is_about_history)
      change = logs_.patch(record.settled.node, footprint.number).change;
    archive_.retiring(record.settled, change ? &*change : nullptr);
    lift_patch(rows_, record.settled, footprint, [&](ByteView key, std::optional<Bytes> value) {
      const std::optional<Bytes> old(rows_.get(Table::record, key));
      archive_.replacing(key, old);
      put_in_record(key, old, std::move(value));
    });
    Log& log = logs_.edit(record.settled.node);
    log.retired = footprint.number;
    log.retired_stamp = record.settled;
    state_.bytes -= footprint.bytes;
    ++record.patches;
    if (rows_.writes().memory_bytes >= max_buffer_bytes) break;
  }
  return true;
}

// The record retains the chunks that its rows refer to. Those of the overlay need no count: each
// comes from a patch that is not yet dropped, or from a row of the record that outlasts it.
void Queue::put_in_record(ByteView key, const std::optional<Bytes>& old,
                          std::optional<Bytes> value) {
  const std::uint64_t digest_before = state_.record.digest;
  if (value) {
    state_.record.digest += digest_of({key, *value});
    for_each_chunk({key, *value}, [&](const ChunkId& chunk) { chunks_.retain(chunk); });
    rows_.put(Table::record, Bytes(key), *std::move(value));
  } else if (old) {
    rows_.erase(Table::record, Bytes(key));
  }
  if (old) {
    state_.record.digest -= digest_of({key, *old});
    for_each_chunk({key, *old}, [&](const ChunkId& chunk) { chunks_.release(chunk); });
  }
  for (const std::weak_ptr<RecordAudit>& each : audits_) {
    const std::shared_ptr<RecordAudit> audit = each.lock();
    if (audit && key < audit->next) audit->digest += state_.record.digest - digest_before;
  }
}

std::shared_ptr<RecordAudit> Queue::begin_audit() {
  std::erase_if(audits_, [](const std::weak_ptr<RecordAudit>& audit) { return audit.expired(); });
  auto audit = std::make_shared<RecordAudit>();
  audits_.push_back(audit);
  return audit;
}

std::optional<bool> Queue::audit(RecordAudit& audit, std::size_t slice_rows) const {
  for (std::size_t count = 0; count < slice_rows; ++count) {
    const std::optional<Row> row = rows_.first(Table::record, audit.next, {});
    if (!row) return audit.digest == state_.record.digest;
    audit.digest += digest_of(*row);
    audit.next = just_after(row->key);
    ++audit.rows;
  }
  return std::nullopt;
}

void Queue::adopt_row(Row row) {
  put_in_record(row.key, std::nullopt, Bytes(row.value));
  if (kind_of(row.key) == Kind::inode) usage_.replace(std::nullopt, row.value);
}

Result<void> Queue::adopt(const RecordSummary& record, const Stamp& highest,
                          const std::vector<Log>& logs) {
  if (record.digest != state_.record.digest) {
    return fail(std::errc::bad_message, "its record does not match its digest");
  }
  const auto is_sound = [&](const Log& log) {
    const bool is_ours = log.member.id() == logs_.self();
    return is_valid(log.member) && log.dropped == log.held && log.held <= log.shown &&
           log.shown == log.retired && log.shown <= (is_ours ? 0 : INT64_MAX) &&
           log.floor <= record.settled && !log.held_stamp &&
           (!log.end || (log.removal && !is_ours));
  };
  if (highest < record.settled || highest.epoch > INT32_MAX / 2 ||
      !std::ranges::all_of(logs, is_sound) || !load<Inode>(tree_, kRoot).is_directory()) {
    return fail(std::errc::bad_message, "its record is malformed");
  }
  state_.record = record;
  state_.highest = highest;
  for (const Log& log : logs) logs_.set(log);
  archive_.load();
  settings_ = settings_of(tree_);
  note_all_shown();
  return {};
}

void Queue::save() {
  logs_.save();
  usage_.save();
  archive_.save();
  if (state_ == saved_state_) return;
  saved_state_ = state_;
  rows_.put(Table::meta, Bytes(kStateKey), encode(state_));
}

}  // namespace patchfs
