#include "chunks/compactor.h"

#include <algorithm>

namespace patchfs {
namespace {

constexpr std::size_t kChunksPerStep = 256;
constexpr std::size_t kBytesPerStep = 2 * kMiB;
constexpr std::size_t kDropsPerStep = 16;
constexpr std::uint64_t kSearched = UINT64_MAX;

}  // namespace

bool Compactor::step() {
  const bool swept = sweep_garbage();
  log_.close_if_wasteful();
  const bool dropped = drop_empty_segments();
  // In the middle of a sweep, what looks live may be about to go.
  const bool moved = !swept_through_ && move_live_chunks();
  return swept || dropped || moved;
}

void Compactor::committed(SegmentLog::Moves moves) {
  sweep_again_ = std::exchange(garbage_awaits_commit_, false) || sweep_again_;
  search_again();
  // Else a disk that refuses all writes would keep an idle node committing for ever.
  constexpr unsigned kPromptRetries = 3;
  constexpr unsigned kMaxDoublings = 10;
  if (moves == SegmentLog::Moves::made) failed_commits_ = 0;
  if (moves == SegmentLog::Moves::abandoned && ++failed_commits_ > kPromptRetries) {
    resting_steps_ = 1U << std::min(failed_commits_, kMaxDoublings);
  }
}

bool Compactor::sweep_garbage() {
  if (!swept_through_) {
    const bool due = holdings_.take_new_garbage() || sweep_again_;
    if (!due) return false;
    sweep_again_ = false;
  }
  const bool resumed = swept_through_.has_value();
  const std::vector<ChunkId> ids = index_.list(Table::garbage, swept_through_, kChunksPerStep);
  bool forgot = false;
  for (const ChunkId& id : ids) {
    if (holdings_.is_pinned(id)) continue;
    if (log_.find(id) != nullptr) {
      garbage_awaits_commit_ = true;
      continue;
    }
    if (index_.references(id) > 0) throw StoreDamaged("a chunk in use is listed as garbage");
    holdings_.forget(id);
    forgot = true;
  }
  swept_through_ = ids.size() == kChunksPerStep ? std::optional(ids.back()) : std::nullopt;
  // A pass that ends here may have had new garbage put behind it.
  return forgot || resumed || swept_through_;
}

bool Compactor::drop_empty_segments() {
  std::vector<SegmentId> empty;
  for (const auto& [live_bytes, segment] : ledger_.wasteful()) {
    if (live_bytes > 0 || empty.size() == kDropsPerStep) break;
    if (!log_.is_open(segment)) empty.push_back(segment);
  }
  for (const SegmentId segment : empty) {
    if (index_.first_in(segment, 0)) throw StoreDamaged("a segment counted as empty holds a chunk");
    log_.drop(segment);
  }
  return !empty.empty();
}

bool Compactor::move_live_chunks() {
  if (resting_steps_ > 0) {
    --resting_steps_;
    return false;
  }
  if (awaits_depot_ || log_.next().moved_bytes() > moved_bytes_per_commit()) return false;
  for (const auto& [live_bytes, segment] : ledger_.wasteful()) {
    if (live_bytes == 0 || log_.is_open(segment) || next_offsets_[segment] == kSearched) continue;
    return has_room_for(live_bytes) && move_from(segment);
  }
  return false;
}

// `segment` is a copy, because damage that is found here reorders the ledger's ranking.
bool Compactor::move_from(SegmentId segment) {
  std::uint64_t& offset = next_offsets_[segment];
  const std::size_t limit_bytes =
      std::min(log_.next().moved_bytes() + kBytesPerStep, moved_bytes_per_commit());
  for (std::size_t i = 0; i < kChunksPerStep && log_.next().moved_bytes() <= limit_bytes; ++i) {
    const std::optional<ChunkIndex::Placed> chunk = index_.first_in(segment, offset);
    if (!chunk) {
      offset = kSearched;
      break;
    }
    // An unreadable chunk keeps its segment until it is fetched again, read or released.
    if (!chunk->at.unreadable && log_.find(chunk->id) == nullptr) {
      if (Result<Bytes> sealed = holdings_.load(chunk->id, chunk->at)) {
        log_.add({chunk->id, std::make_shared<const Bytes>(*std::move(sealed)), true, chunk->at});
      } else if (!is_not_here(sealed.error())) {
        awaits_depot_ = sealed.error().code == std::errc::operation_in_progress;
        if (awaits_depot_) holdings_.summon_from(segment, chunk->at.offset);
        offset = kSearched;  // Until the next commit, or news of a depot.
        break;
      }
    }
    offset = chunk->at.offset + 1;
  }
  return true;
}

// Twice the bytes, so that the commit has room for its rows too.
bool Compactor::has_room_for(std::uint64_t live_bytes) const {
  const std::uint64_t promised_bytes = log_.next().memory_bytes() + log_.frozen_bytes();
  return segments_.space().free_bytes >= promised_bytes + 2 * live_bytes;
}

}  // namespace patchfs
