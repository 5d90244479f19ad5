// The node's side of the segments: what the next commit will write and remove, and the running one.
#pragma once

#include <optional>
#include <vector>

#include "chunks/chunk_work.h"
#include "chunks/segment_ledger.h"

namespace patchfs {

class SegmentLog {
 public:
  // Clears up after a crash, without reading any segment.
  SegmentLog(SegmentLedger& ledger, Segments& segments, const VolumeKey* key, Delegate delegate,
             std::size_t segment_bytes);

  void add(ChunkBatch::Entry entry);
  // In the next commit or the running one. Null if in neither.
  [[nodiscard]] const ChunkBatch::Entry* find(const ChunkId& id) const;

  [[nodiscard]] const ChunkBatch& next() const { return next_; }
  [[nodiscard]] std::size_t frozen_bytes() const {
    return running_ ? running_->batch.memory_bytes() : 0;
  }

  [[nodiscard]] std::size_t moving_bytes() const {
    return next_.moved_bytes() + (running_ ? running_->batch.moved_bytes() : 0);
  }

  // Chunks may yet be appended to the open segment, so it cannot be compacted.
  [[nodiscard]] bool is_open(SegmentId segment) const { return head_.open == segment; }
  void close_if_wasteful();
  void close() { head_.open = running_ ? head_.open : std::nullopt; }
  [[nodiscard]] bool has_open() const { return head_.open.has_value(); }
  [[nodiscard]] SegmentId first_open() const {
    return head_.open.value_or(SegmentId{head_.next_number});
  }

  // Removes a segment after the next commit. Requires: it is not open, and no chunk lies in it.
  void drop(SegmentId segment);
  [[nodiscard]] std::uint64_t dropped_bytes() const { return dropped_bytes_; }  // Still on disk.

  [[nodiscard]] std::size_t segment_bytes() const { return segment_bytes_; }
  void set_segment_bytes(std::size_t bytes) { segment_bytes_ = bytes; }

  ChunkWork& freeze();
  enum class Moves : std::uint8_t { none, made, abandoned };
  Moves thaw();

 private:
  SegmentLedger& ledger_;
  Segments& segments_;
  Sealer sealer_;
  std::size_t segment_bytes_;

  WriteHead head_;
  ChunkBatch next_;
  std::vector<SegmentId> unused_;
  std::uint64_t dropped_bytes_ = 0;
  std::uint64_t leaving_bytes_ = 0;  // Of those, with the running commit.
  std::optional<ChunkWork> running_;
  bool last_commit_wrote_ = false;
};

}  // namespace patchfs
