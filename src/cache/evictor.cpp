#include "cache/evictor.h"

namespace patchfs {
namespace {

// A segment is rewritten only to drop at least this share of it.
constexpr std::uint64_t kWorthwhileShare = 32;

}  // namespace

Evictor::Heat Evictor::heat_of(const ChunkId& chunk) const {
  const std::optional<ByteView> value = rows_.get(Table::cache, make_key(CacheRow::heat, chunk));
  return value ? key_part<Heat>(*value) : Heat::unused;
}

void Evictor::set_heat(const ChunkId& chunk, Heat heat) {
  if (heat == heat_of(chunk)) return;
  Bytes key = make_key(CacheRow::heat, chunk);
  heat == Heat::unused ? rows_.erase(Table::cache, std::move(key))
                       : rows_.put(Table::cache, std::move(key), make_key(heat));
}

void Evictor::use(const ChunkId& chunk) {
  if (!chunks_.is_retained(chunk)) return;
  // A read that failed, or is tried again, is no second use.
  const bool is_again = heat_of(chunk) != Heat::unused && chunks_.holds(chunk);
  set_heat(chunk, is_again ? Heat::hot : Heat::used);
}

void Evictor::forget(const ChunkId& chunk) { set_heat(chunk, Heat::unused); }

bool Evictor::stays(const ChunkStore::Placed& chunk, const Shares& shares) {
  if (chunk.is_busy || unsent_.contains(chunk.id)) return true;
  if (round_->kept.pinned_bytes < shares.pinned_bytes && pins_.is_claimed(chunk.id)) {
    round_->kept.pinned_bytes += chunk.bytes;
    return true;
  }
  const Heat heat = heat_of(chunk.id);
  if (heat <= Heat::used || (round_->cools && heat == Heat::cooled)) return false;
  if (round_->cools) set_heat(chunk.id, Heat::cooled);
  round_->kept.hot_bytes += chunk.bytes;
  return true;
}

void Evictor::try_harder() {
  ++barren_rounds_;
  was_stuck_ |= is_stuck();
  must_cool_ = true;
}

bool Evictor::step(const Shares& shares) {
  if (!round_) round_ = {.last = chunks_.newest_segment(), .cools = must_cool_};
  const std::optional<SegmentId> segment = chunks_.segment_after(round_->hand);
  if (!segment || *segment > round_->last) {
    must_cool_ = round_->kept.hot_bytes > shares.hot_bytes;
    return std::exchange(round_, std::nullopt)->has_dropped;
  }
  round_->hand = *segment;

  std::vector<ChunkId> going;
  std::uint64_t staying_bytes = 0;
  for (const ChunkStore::Placed& chunk : chunks_.contents(*segment)) {
    if (stays(chunk, shares)) {
      staying_bytes += chunk.bytes;
    } else {
      going.push_back(chunk.id);
    }
  }
  const std::uint64_t freed_bytes = chunks_.freed_by_keeping(*segment, staying_bytes);
  if (freed_bytes == 0 || freed_bytes < staying_bytes / kWorthwhileShare) return true;
  for (const ChunkId& chunk : going) forget(chunk);
  chunks_.evict(*segment, going);
  round_->has_dropped = true;
  barren_rounds_ = 0;
  was_stuck_ = false;
  return true;
}

}  // namespace patchfs
