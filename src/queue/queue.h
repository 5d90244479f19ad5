// The patch queue: every unretired patch in order of stamp, overlaid on the record.
#pragma once

#include <functional>
#include <memory>

#include "queue/archive.h"
#include "queue/intake.h"
#include "queue/logs.h"
#include "queue/membership.h"
#include "queue/overlay.h"

namespace patchfs {

// schema/queue.proto explains the fields.
struct RecordSummary {
  Stamp settled;
  std::uint64_t patches = 0;
  std::uint64_t digest = 0;
  PATCHFS_FIELDS(RecordSummary, settled, patches, digest);
};

struct QueueState {
  Stamp highest;
  std::uint64_t bytes = 0;
  RecordSummary record;
  PATCHFS_FIELDS(QueueState, highest, bytes, record);
};

// A row's share of the record's digest.
std::uint64_t digest_of(Row row);

// The record's digest, summed anew. It takes in the rows before `next`, as they are now.
struct RecordAudit {
  Bytes next;
  std::uint64_t digest = 0;
  std::uint64_t rows = 0;  // Read so far.
};

// `tree()` always equals the fold of `apply` over the shown patches, sorted. Not thread-safe.
class Queue {
 public:
  struct Author {
    const Clock& clock;
    std::uint64_t incarnation = 0;
    std::function<void(const Patch&)> on_issue;
  };

  Queue(Buffer& rows, Logs& logs, ChunkStore& chunks, Author author, const QueueTuning& tuning);

  [[nodiscard]] const View& tree() const { return tree_; }
  [[nodiscard]] const QueueState& state() const { return state_; }
  [[nodiscard]] const Membership& membership() const { return membership_; }
  [[nodiscard]] std::uint64_t incarnation() const { return author_.incarnation; }
  [[nodiscard]] const Usage& usage() const { return usage_; }
  [[nodiscard]] const Settings& settings() const { return settings_; }  // As in the tree.
  [[nodiscard]] std::uint64_t room_in_quota() const;  // In bytes. Nearly 2^64 if there is none.
  [[nodiscard]] const Archive& archive() const { return archive_; }
  Archive& archive() { return archive_; }

  // It sees the patches that are about to be shown, in order, while the tree has none of them.
  using Witness = std::function<void(const Patch&)>;
  void set_witness(Witness witness) { witness_ = std::move(witness); }

  // Adds a patch of this node at the end of the queue, and shows it. Returns its id.
  Id issue(Change change, Time time, std::vector<ChunkId> fresh_chunks = {});

  // Holds a batch of another log, to be shown later. Fails as Logs::accept does.
  Result<void> receive(const Batch& batch);

  // Held patches are prepared in slices, and then shown all at once.
  enum class Progress : std::uint8_t { idle, working, ready };
  Progress prepare(ChunkTest at_hand, const Allowance& allowance = {});
  // These require that `prepare` has said ready since the last `show`. `catch_up` takes in what was
  // issued since then, and is required before the others.
  void catch_up();
  [[nodiscard]] const View& upcoming_tree() const;
  void for_each_upcoming_key(absl::FunctionRef<void(ByteView)> visit) const;
  void show();

  // The Acknowledge that this node owes, if it can be issued now. Also ends the logs that it can.
  std::optional<Acknowledge> attend_to_removals();

  // Retires a slice of the patches through `settled`, which ends early once the buffer holds
  // `max_buffer_bytes`. False if nothing changed.
  bool retire(const Stamp& settled, std::size_t max_buffer_bytes = SIZE_MAX);
  [[nodiscard]] std::optional<Stamp> oldest() const;

  // Patches may retire between two slices of an audit. The last slice says whether the record
  // matches its digest.
  std::shared_ptr<RecordAudit> begin_audit();
  std::optional<bool> audit(RecordAudit& audit, std::size_t slice_rows) const;

  // A newcomer takes its sponsor's record row by row, and then where the logs go on from there.
  // Fails if the rows do not add up to the summary.
  void adopt_row(Row row);
  Result<void> adopt(const RecordSummary& record, const Stamp& highest,
                     const std::vector<Log>& logs);

  // Writes all that has changed to the rows. Call it before each commit.
  void save();

 private:
  struct Upcoming {
    Upcoming(const Rows& rows, const Logs& logs, const Stamp& settled, const Allowance& allowance)
        : intake(logs, allowance), repair(rows, logs, settled) {}

    Intake intake;
    Repair repair;
    bool admitting = true;
  };

  Stamp next_stamp();
  void put_in_record(ByteView key, const std::optional<Bytes>& old, std::optional<Bytes> value);
  void note_all_shown();
  void note_membership(const Patch& patch);

  Buffer& rows_;
  Logs& logs_;
  ChunkStore& chunks_;
  Author author_;
  QueueTuning tuning_;
  QueueState state_;
  QueueState saved_state_;
  OverlaidTree tree_;
  Membership membership_;
  Usage usage_;
  Archive archive_;
  Settings settings_;
  Witness witness_;
  Marks newly_shown_;  // Since the last patch of this node.
  bool has_issued_ = false;
  std::optional<Instant> epoch_began_;
  std::unique_ptr<Upcoming> upcoming_;
  std::size_t admit_limit_;
  std::size_t last_reread_keys_ = 0;
  std::vector<std::weak_ptr<RecordAudit>> audits_;
};

}  // namespace patchfs
