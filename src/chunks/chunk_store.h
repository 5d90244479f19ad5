// The chunks that a node holds, and those that it needs.
#pragma once

#include <absl/container/btree_set.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "chunks/chunk_rows.h"
#include "chunks/keeper.h"
#include "chunks/opener.h"
#include "chunks/segments.h"
#include "core/ids.h"
#include "crypto/volume_key.h"
#include "store/buffer.h"

namespace patchfs {

struct ChunkTuning {
  std::size_t segment_bytes = 32 * kMiB;
  std::size_t cache_bytes = 32 * kMiB;  // Of opened chunks.
};

// The chunks' share of one group commit.
struct ChunkWork;

// A chunk is kept while it is retained or pinned. Retaining a chunk that is not here makes it
// missing. Counts live in `rows`, so they become durable with whatever they count. Retain or pin
// what `add` or `add_sealed` returns before the next `compact`, which may otherwise forget it.
// Not thread-safe.
class ChunkStore {
 public:
  // `key` is null on a node without the volume key, which then calls neither `add` nor `read`.
  // Removes the segments that `rows` does not name, so `rows` must show the last commit.
  ChunkStore(Buffer& rows, Segments& segments, const VolumeKey* key, ChunkTuning tuning,
             Delegate delegate = never_run);
  ~ChunkStore();

  // Requires: that is its id. True if it is fresh: it was not here before. Other threads compress
  // and seal.
  bool add(ByteView plain, const ChunkId& id);
  // Takes what a peer's `read_sealed` gave. Fails if it is damaged.
  Result<ChunkId> add_sealed(ByteView sealed);
  // The same, for a full disk: `read` finds it for a while, but it is not held. Needs the key.
  Result<ChunkId> borrow_sealed(ByteView sealed);

  [[nodiscard]] bool holds(const ChunkId& id) const;  // Here, or in the depot.

  [[nodiscard]] Depot* depot() const;
  [[nodiscard]] Reach reach(const ChunkId& id) const;
  // Asks the depot for it, if it is away. Returns whether it is coming.
  bool summon(const ChunkId& id) const;
  // After each step, if there is a depot. Returns whether a segment is open.
  bool tend_depot(bool closes_segment);
  void note_depot_news();

  // Never wrong bytes: a chunk that turns out damaged or gone becomes missing. Both fail with
  // resource_unavailable_try_again for a chunk that is not here. Any other error, such as a want
  // of descriptors, leaves the chunk held.
  Result<std::shared_ptr<const Bytes>> read(const ChunkId& id);
  Result<Bytes> read_sealed(const ChunkId& id);  // Holds its id and a checksum.

  // Has another thread prepare a `read`, of which `bytes` will be used; `start_opening` must
  // follow. False if it is too early for that: the chunk is coming, or `lead_bytes` are prepared
  // already.
  bool open_ahead(const ChunkId& id, std::uint32_t bytes, std::uint64_t lead_bytes);
  void start_opening();
  [[nodiscard]] bool is_open(const ChunkId& id) const;   // Or being opened.
  [[nodiscard]] std::uint64_t unprepared_reads() const;  // Of segments, since the start.

  void retain(const ChunkId& id);
  void release(const ChunkId& id);

  // As retain and release, but in memory only, for deleted files that are still open.
  void pin(const ChunkId& id);
  void unpin(const ChunkId& id);

  // In order of id, from the first that is later than `after`.
  [[nodiscard]] std::vector<ChunkId> missing(const std::optional<ChunkId>& after,
                                             std::size_t limit) const;

  // Likewise, those that are retained or lie in a segment.
  [[nodiscard]] std::vector<ChunkId> known(const std::optional<ChunkId>& after,
                                           std::size_t limit) const;
  [[nodiscard]] bool is_missing(const ChunkId& id) const;
  [[nodiscard]] bool is_retained(const ChunkId& id) const;

  // These are for a cache. The keeper comes before anything is retained or pinned, and outlasts all
  // other calls. `reconsider` follows each change in what it says of a chunk.
  void set_keeper(Keeper& keeper);
  void reconsider(const ChunkId& id);
  void set_segment_bytes(std::size_t bytes);
  // Those that were not here when they were pinned, and have not come since.
  [[nodiscard]] const absl::btree_set<ChunkId>& absent_pins() const;
  // In order of age. Leaves out the one that is being written.
  [[nodiscard]] std::optional<SegmentId> segment_after(SegmentId segment) const;
  [[nodiscard]] SegmentId newest_segment() const;
  struct Placed {
    ChunkId id;
    std::uint32_t bytes = 0;
    bool is_busy = false;  // Pinned, or being moved.
  };
  [[nodiscard]] std::vector<Placed> contents(SegmentId segment) const;
  // How much more it would give back than it is already about to.
  [[nodiscard]] std::uint64_t freed_by_keeping(SegmentId segment, std::uint64_t bytes) const;
  // Forgets these chunks of it, which are not busy. Compaction then moves the rest, and drops it.
  void evict(SegmentId segment, const std::vector<ChunkId>& chunks);

  // Does a few milliseconds' work towards giving back space: forgets chunks that nothing keeps, and
  // moves the live ones out of segments that are largely dead. False if there was nothing to do
  // (there may be after the next commit).
  bool compact();

  // Reads back up to `limit` chunks, in the order in which they lie, from the first after `after`
  // through the segment `through`. Damaged ones become missing.
  struct Checked {
    std::optional<ChunkLocation> last;  // Empty at the end.
    std::uint64_t chunks = 0;
    std::uint64_t bytes = 0;
    std::uint64_t damaged = 0;
    std::uint64_t skipped = 0;  // Neither proved nor faulted: a passing error kept them unread.
    bool waits = false;         // For the depot.
  };
  Checked check(const std::optional<ChunkLocation>& after, std::size_t limit,
                SegmentId through = SegmentId{UINT64_MAX});

  struct Usage {
    std::uint64_t stored_bytes = 0;  // In segments, dead or live.
    std::uint64_t dead_bytes = 0;
    std::uint64_t missing_chunks = 0;
    std::size_t unfrozen_bytes = 0;   // In memory, for the next commit.
    std::size_t frozen_bytes = 0;     // In memory, for the running commit.
    std::uint64_t doomed_bytes = 0;   // Of the dead ones, what compaction is about to give back.
    std::size_t moving_bytes = 0;     // Of those in memory, what is stored too.
    std::uint64_t dropped_bytes = 0;  // No longer stored, and on disk until a commit has ended.
  };
  [[nodiscard]] Usage usage() const;  // In constant time.

  // Called just before Store::freeze, and just after Store::thaw.
  ChunkWork& freeze();
  void thaw();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

// The steps of a commit, on the committing thread. `write_chunks` seals, appends and syncs, and
// returns the rows that say where; they are committed after the store's own, in one transaction.
// Then `drop_segments` removes what that transaction left unused. After any failure the commit is
// run again from the start, which writes the chunks anew unless all of them were synced.
Result<WriteSet> write_chunks(ChunkWork& work);
void drop_segments(ChunkWork& work);

}  // namespace patchfs
