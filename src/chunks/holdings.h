// Which chunks are here, which are wanted, and what follows when either changes:
//   missing = retained, and not held; with a keeper, only if it is owed too
//   garbage = not retained, and in a segment or a commit (pins are not durable, so they count
//   later)
#pragma once

#include <absl/container/btree_set.h>
#include <absl/container/flat_hash_map.h>

#include <utility>

#include "chunks/chunk_cache.h"
#include "chunks/chunk_index.h"
#include "chunks/keeper.h"
#include "chunks/segment_log.h"

namespace patchfs {

class Holdings {
 public:
  Holdings(ChunkIndex& index, SegmentLedger& ledger, SegmentLog& log, ChunkCache& cache,
           Segments& segments)
      : index_(index), ledger_(ledger), log_(log), cache_(cache), segments_(segments) {}

  [[nodiscard]] bool holds(const ChunkId& id) const;
  [[nodiscard]] Reach reach(const ChunkId& id) const;
  // Summons the chunks of a segment from `offset` on, as far as there is room.
  void summon_from(SegmentId segment, std::uint64_t offset);
  // Reads it back, as must be done before a good copy is thrown away for it. So one in a depot is
  // not.
  bool holds_intact(const ChunkId& id);
  // Requires: it is not held intact.
  void admit(const ChunkId& id, ByteView bytes, bool sealed);
  // Requires: it is in no commit.
  void forget(const ChunkId& id);
  // The same, but a read that needs several chunks at once can still find it for a while.
  void evict(const ChunkId& id);

  // An intact sealed chunk from its segment. If there is none, the chunk is no longer held and this
  // fails as `not_here` does. Any other error changes nothing. Requires: it is in no commit.
  Result<Bytes> load(const ChunkId& id, const ChunkLocation& at);

  void retain(const ChunkId& id);
  void release(const ChunkId& id);
  void pin(const ChunkId& id);
  void unpin(const ChunkId& id);
  [[nodiscard]] bool is_pinned(const ChunkId& id) const { return pins_.contains(id); }
  [[nodiscard]] const absl::btree_set<ChunkId>& absent_pins() const { return absent_pins_; }

  void set_keeper(Keeper& keeper) { keeper_ = &keeper; }
  void reconsider(const ChunkId& id) { classify(id, index_.references(id) > 0); }

  // Most chunks are retained as soon as they are added, so the rest are marked only at their
  // commit.
  void mark_unretained(const ChunkBatch& batch);

  // Whether any chunk may have become garbage since the last call.
  bool take_new_garbage() { return std::exchange(new_garbage_, false); }

 private:
  [[nodiscard]] bool is_owed(const ChunkId& id) const {
    return keeper_ == nullptr || keeper_->is_owed(id);
  }
  void classify(const ChunkId& id, bool retained);
  void set_unreadable(const ChunkId& id, ChunkLocation at, bool unreadable);

  ChunkIndex& index_;
  SegmentLedger& ledger_;
  SegmentLog& log_;
  ChunkCache& cache_;
  Segments& segments_;
  absl::flat_hash_map<ChunkId, std::size_t> pins_;
  Keeper* keeper_ = nullptr;
  absl::btree_set<ChunkId> absent_pins_;  // Only with a keeper.
  bool new_garbage_ = true;               // The last run may have left some.
};

tl::unexpected<Error> not_here(const ChunkId& id);
inline bool is_not_here(const Error& error) {
  return error.code == std::errc::resource_unavailable_try_again;
}

}  // namespace patchfs
