#include "chunks/segment_log.h"

#include <algorithm>
#include <utility>

namespace patchfs {

SegmentLog::SegmentLog(SegmentLedger& ledger, Segments& segments, const VolumeKey* key,
                       Delegate delegate, std::size_t segment_bytes)
    : ledger_(ledger),
      segments_(segments),
      sealer_(key, std::move(delegate)),
      segment_bytes_(segment_bytes) {
  // Only the newest can have been open.
  if (const std::optional<SegmentId> newest = ledger.newest()) {
    ledger.count_dead_tail(*newest, segments.size(*newest).value_or(0));
    head_.next_number = static_cast<std::uint64_t>(*newest) + 1;
  }
  // Segments that no row names are left over from a crash. But if some that rows do name are gone,
  // the rows may be older than the files, and these may hold the only copy of what was moved.
  std::vector<SegmentId> unnamed = segments.list().value_or(std::vector<SegmentId>{});
  const std::size_t named =
      std::erase_if(unnamed, [&](SegmentId segment) { return ledger.contains(segment); });
  for (const SegmentId segment : unnamed) {
    if (named == ledger.count() && segments.remove(segment)) continue;
    head_.next_number = std::max(head_.next_number, static_cast<std::uint64_t>(segment) + 1);
  }
}

void SegmentLog::add(ChunkBatch::Entry entry) {
  if (!entry.sealed) entry.ticket = sealer_.add(entry.id, entry.bytes);
  next_.add(std::move(entry));
  // While the committing thread keeps up, others would only take cores from the writer.
  constexpr std::size_t kBacklogBytes = 10 * kMiB;
  if (running_ && next_.memory_bytes() >= kBacklogBytes) sealer_.call_help();
}

const ChunkBatch::Entry* SegmentLog::find(const ChunkId& id) const {
  if (const ChunkBatch::Entry* entry = next_.find(id)) return entry;
  return running_ ? running_->batch.find(id) : nullptr;
}

// While chunks keep coming, a little waste is cheaper than a new file for every commit.
void SegmentLog::close_if_wasteful() {
  if (running_ || !head_.open) return;
  const SegmentLedger::Account& account = ledger_.account(*head_.open);
  const bool idle = !last_commit_wrote_ && next_.entries().empty();
  if (account.is_wasteful() && (idle || account.dead_bytes() >= segment_bytes_ / 4)) {
    head_.open.reset();
  }
}

void SegmentLog::drop(SegmentId segment) {
  PATCHFS_ASSERT(!is_open(segment));
  dropped_bytes_ += ledger_.account(segment).fill.size_bytes;
  ledger_.erase(segment);
  unused_.push_back(segment);
}

ChunkWork& SegmentLog::freeze() {
  PATCHFS_ASSERT(!running_);
  sealer_.end_batch();
  leaving_bytes_ = dropped_bytes_;
  ChunkWork& work = running_.emplace(ChunkWork{.segments = segments_,
                                               .segment_bytes = segment_bytes_,
                                               .batch = std::exchange(next_, {}),
                                               .head = head_,
                                               .unused = std::exchange(unused_, {})});
  const auto lend = [&](SegmentId segment) { work.fills[segment] = ledger_.account(segment).fill; };
  if (head_.open) lend(*head_.open);
  for (const ChunkBatch::Entry& entry : work.batch.entries()) {
    if (entry.moved_from) lend(entry.moved_from->segment);
  }
  return work;
}

SegmentLog::Moves SegmentLog::thaw() {
  PATCHFS_ASSERT(running_.has_value());
  const ChunkWork& work = *running_;
  last_commit_wrote_ = !work.batch.entries().empty();
  PATCHFS_ASSERT(work.rows.has_value() == last_commit_wrote_);
  for (const auto& [segment, fill] : work.fills) ledger_.note_fill(segment, fill);
  head_ = work.head;
  dropped_bytes_ -= leaving_bytes_;
  unused_.insert(unused_.end(), work.unused.begin(), work.unused.end());
  Moves moves = Moves::none;
  if (work.batch.moved_bytes() > 0) moves = work.moves_abandoned ? Moves::abandoned : Moves::made;
  running_.reset();
  close_if_wasteful();  // Here too, since a busy node is never between commits.
  return moves;
}

}  // namespace patchfs
