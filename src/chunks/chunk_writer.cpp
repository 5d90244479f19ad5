// The committing thread's half of the chunk store.
#include <utility>

#include "chunks/chunk_store.h"
#include "chunks/chunk_work.h"

namespace patchfs {
namespace {

using namespace chunk_rows;

constexpr std::size_t kAppendBytes = 1 * kMiB;

// One try at making a batch durable. If it fails, its rows are never seen.
class Attempt {
 public:
  explicit Attempt(ChunkWork& work) : work_(work), fills_(work.fills), open_(work.head.open) {}

  Result<void> run() {
    Result<void> written = write_batch();
    if (written) {
      publish();
    } else {
      clean_up();
    }
    return written;
  }

 private:
  Result<void> write_batch() {
    // If someone cut or deleted the open segment, our offsets in it would be wrong.
    if (open_ && work_.segments.size(*open_) != fills_.at(*open_).size_bytes) open_.reset();
    for (const ChunkBatch::Entry& entry : work_.batch.entries()) {
      if (entry.moved_from && work_.moves_abandoned) continue;
      if (entry.sealed) {
        PATCHFS_TRY(place(entry.id, *entry.bytes));
      } else {
        PATCHFS_TRY(place(entry.id, entry.ticket.take()));
      }
      if (const std::optional<ChunkLocation>& from = entry.moved_from) {
        fills_.at(from->segment).placed_bytes -= from->length;
        rows_.set(Table::segments, content_key(from->segment, from->offset), std::nullopt);
      }
    }
    return sync();
  }

  Result<void> place(const ChunkId& id, ByteView sealed) {
    if (!open_ || fills_.at(*open_).size_bytes + sealed.size() > work_.segment_bytes) {
      PATCHFS_TRY(start_segment());
    }
    if (unwritten_.size() >= kAppendBytes) PATCHFS_TRY(append());
    SegmentFill& fill = fills_.at(*open_);
    const ChunkLocation at{*open_, fill.size_bytes, static_cast<std::uint32_t>(sealed.size())};
    rows_.set(Table::chunks, location_key(id), value_of(at));
    rows_.set(Table::segments, content_key(at.segment, at.offset), make_key(id));
    fill.size_bytes += at.length;
    fill.placed_bytes += at.length;
    unwritten_ += sealed;
    return {};
  }

  Result<void> start_segment() {
    PATCHFS_TRY(sync());
    const SegmentId segment{work_.head.next_number++};
    PATCHFS_TRY(work_.segments.remove(segment));  // A crash may have left one.
    open_ = segment;
    fills_[segment] = {.size_bytes = kSegmentHeaderBytes};
    unwritten_ = make_key(kSegmentMagic, kStoreFormat, segment);
    PATCHFS_ASSERT(unwritten_.size() == kSegmentHeaderBytes);
    return {};
  }

  Result<void> append() {
    PATCHFS_TRY(work_.segments.append(*open_, unwritten_));
    unwritten_.clear();
    return {};
  }

  // `place` always leaves bytes unwritten, so there is nothing to sync without them.
  Result<void> sync() {
    if (unwritten_.empty()) return {};
    PATCHFS_TRY(append());
    return work_.segments.sync(*open_);
  }

  void publish() {
    for (const auto& [segment, fill] : fills_) {
      rows_.set(Table::segments, fill_key(segment), value_of(fill));
    }
    work_.fills = std::move(fills_);
    work_.head.open = open_;
    work_.rows = std::move(rows_);
  }

  // After a failed sync, the next may succeed and yet the bytes be gone. So the next attempt starts
  // a new segment, and what this one wrote is removed or counted as dead.
  void clean_up() {
    for (const auto& [segment, fill] : fills_) {
      const bool made_here = !work_.fills.contains(segment);
      if (made_here && !work_.segments.remove(segment)) work_.unused.push_back(segment);
    }
    if (const std::optional<SegmentId> was_open = std::exchange(work_.head.open, std::nullopt)) {
      std::uint64_t& size_bytes = work_.fills.at(*was_open).size_bytes;
      size_bytes = std::max(size_bytes, work_.segments.size(*was_open).value_or(0));
    }
  }

  ChunkWork& work_;
  std::map<SegmentId, SegmentFill> fills_;
  std::optional<SegmentId> open_;
  Bytes unwritten_;
  WriteSet rows_;
};

}  // namespace

Result<WriteSet> write_chunks(ChunkWork& work) {
  if (work.batch.entries().empty()) return WriteSet{};
  // Synced chunks stay where they are: a commit that reported failure may yet be on the disk.
  if (work.rows) return *work.rows;
  Result<void> written = Attempt(work).run();
  // Compaction can wait, and must not hold up the commit that frees a full disk.
  if (!written && work.batch.moved_bytes() > 0 && !std::exchange(work.moves_abandoned, true)) {
    written = Attempt(work).run();
  }
  PATCHFS_TRY(written);
  return *work.rows;
}

void drop_segments(ChunkWork& work) {
  std::erase_if(work.unused,
                [&](SegmentId segment) { return work.segments.remove(segment).has_value(); });
}

}  // namespace patchfs
