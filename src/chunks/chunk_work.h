// What the node's thread hands to the committing thread, and gets back.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "chunks/chunk_rows.h"
#include "chunks/sealer.h"
#include "store/buffer.h"

namespace patchfs {

// Chunks in memory, in the order in which they are to be written.
class ChunkBatch {
 public:
  struct Entry {
    ChunkId id;
    std::shared_ptr<const Bytes> bytes;
    bool sealed = false;
    std::optional<ChunkLocation> moved_from;  // Set by compaction.
    Sealer::Ticket ticket;                    // Unless it is sealed.
  };

  void add(Entry entry) {
    constexpr std::size_t kOverheadBytes = 256;
    const std::size_t cost = entry.bytes->size() + kOverheadBytes;
    memory_bytes_ += cost;
    if (entry.moved_from) moved_bytes_ += cost;
    PATCHFS_ASSERT(positions_.emplace(entry.id, entries_.size()).second);
    entries_.push_back(std::move(entry));
  }

  [[nodiscard]] const Entry* find(const ChunkId& id) const {
    const auto position = positions_.find(id);
    return position == positions_.end() ? nullptr : &entries_[position->second];
  }

  [[nodiscard]] const std::vector<Entry>& entries() const { return entries_; }
  [[nodiscard]] std::size_t memory_bytes() const { return memory_bytes_; }
  [[nodiscard]] std::size_t moved_bytes() const { return moved_bytes_; }  // Of that memory.

 private:
  std::vector<Entry> entries_;
  absl::flat_hash_map<ChunkId, std::size_t> positions_;
  std::size_t memory_bytes_ = 0;
  std::size_t moved_bytes_ = 0;
};

// Where the next chunk goes.
struct WriteHead {
  std::optional<SegmentId> open;  // Never one from before a restart or a failure.
  std::uint64_t next_number = 1;  // No row names this segment, or a later one.
};

struct ChunkWork {
  // Both threads read these, and neither changes them.
  Segments& segments;
  std::size_t segment_bytes;
  ChunkBatch batch;

  // The committing thread's, from `freeze` until `thaw`.
  WriteHead head;
  std::map<SegmentId, SegmentFill> fills;  // Of each segment that the commit may change.
  std::vector<SegmentId> unused;           // To remove after the commit. What is left is retried.
  bool moves_abandoned = false;
  std::optional<WriteSet> rows;  // Set once the chunks are durable.
};

}  // namespace patchfs
