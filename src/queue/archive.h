// History: what retired patches replaced, for as long as some earlier state needs it.
#pragma once

#include <absl/container/btree_map.h>
#include <absl/container/flat_hash_map.h>

#include "queue/archive_rows.h"
#include "queue/logs.h"

namespace patchfs {

// The states that it keeps are *cuts*: snapshots, and a few a second while the tree changes. Only
// the first change to a key after a cut is saved, and none to what did not exist then.
//
// Cuts follow from the retired patches alone, so all nodes have the same. Rows go only when the
// patch that dropped their cut is past the horizon. So a node that retires nothing can rely on
// servers to keep the bytes of every state that it can read.
class Archive {
 public:
  using Cuts = absl::btree_map<Stamp, Cut>;

  Archive(Buffer& rows, const Logs& logs, ChunkStore& chunks);

  [[nodiscard]] const Rows& rows() const { return rows_; }
  [[nodiscard]] const Cuts& cuts() const { return cuts_; }  // With those that are dropped.
  [[nodiscard]] bool has(const Stamp& cut) const;
  [[nodiscard]] const Stamp& last_change() const { return pace_.changed; }
  // Rows of a later id mean nothing at that cut. True if in doubt.
  [[nodiscard]] bool existed(const Cut& cut, Id id) const;
  // If that map's bytes have yielded at `cut`, the cut that was kept in their place. Only counts
  // the gaps that were made through `made`.
  [[nodiscard]] std::optional<Stamp> gap_at(Id map, const Stamp& cut,
                                            const Stamp& made = kEndOfTime) const;

  // For each patch that retires, and then for each row of the record that it is about to change.
  // `change` may be null unless Footprint::is_about_history.
  void retiring(const Stamp& stamp, const Change* change);
  void replacing(ByteView key, std::optional<ByteView> old);

  // Lets go of a slice of what no cut needs. False if there was nothing to do.
  bool sweep(const Stamp& horizon);
  [[nodiscard]] bool has_chores() const;

  // For a newcomer: each row of its sponsor's, which fails if that is malformed; and then `load`.
  [[nodiscard]] bool adopt_row(Row row);
  void load();
  void save();

 private:
  void note_change();
  void add_cut(Cut cut);
  void drop_cut(Cuts::iterator cut);
  void forget(const Forget& forget);
  void add_gap(const Gap& gap);
  void put_undo(Bytes key, Bytes value);

  // In archive_sweep.cpp. The first two return where to go on, or nothing.
  Bytes sweep_cut(const Stamp& cut, ByteView from);
  Bytes sweep_map(Id map, ByteView from);
  Bytes sweep_range(ByteView from, ByteView until, absl::FunctionRef<void(ByteView)> visit);
  void review(const UndoKey& undo);
  void review_gap(ByteView index_key);
  [[nodiscard]] bool is_needed(const UndoKey& undo) const;

  Buffer& rows_;
  const Logs& logs_;
  ChunkStore& chunks_;
  Cuts cuts_;
  CutPace pace_;
  CutPace saved_pace_;
  absl::flat_hash_map<std::uint64_t, NodeId> nodes_;  // By incarnation.
  Stamp horizon_;

  // Of the patch that is retiring.
  Stamp stamp_;
  std::optional<Stamp> collected_through_;
};

}  // namespace patchfs
