#include "chunks/holdings.h"

#include "chunks/sealed_chunk.h"

namespace patchfs {

tl::unexpected<Error> not_here(const ChunkId& id) {
  return fail(std::errc::resource_unavailable_try_again, "chunk {} is not here", hex(view(id)));
}

bool Holdings::holds(const ChunkId& id) const {
  if (log_.find(id) != nullptr) return true;
  const std::optional<ChunkLocation> at = index_.locate(id);
  return at && !at->unreadable;
}

bool Holdings::holds_intact(const ChunkId& id) {
  if (log_.find(id) != nullptr) return true;
  const std::optional<ChunkLocation> at = index_.locate(id);
  return at &&
         (segments_.depot() == nullptr || segments_.depot()->reach(at->range()) == Reach::here) &&
         load(id, *at);
}

Reach Holdings::reach(const ChunkId& id) const {
  if (log_.find(id) != nullptr) return Reach::here;
  const std::optional<ChunkLocation> at = index_.locate(id);
  if (!at || at->unreadable) return Reach::absent;
  return segments_.depot() == nullptr ? Reach::here : segments_.depot()->reach(at->range());
}

void Holdings::summon_from(SegmentId segment, std::uint64_t offset) {
  Depot& depot = *segments_.depot();
  const std::uint64_t end = offset + depot.outlook().room_bytes;
  for (auto chunk = index_.first_in(segment, offset); chunk && chunk->at.offset < end;
       chunk = index_.first_in(segment, chunk->at.offset + 1)) {
    if (depot.reach(chunk->at.range()) == Reach::away) depot.summon(chunk->at.range());
  }
}

void Holdings::admit(const ChunkId& id, ByteView bytes, bool sealed) {
  if (index_.locate(id)) forget(id);  // The copy that the disk would not read, or a depot's.
  log_.add({id, std::make_shared<const Bytes>(bytes), sealed});
  index_.set_missing(id, false);
  absent_pins_.erase(id);
}

void Holdings::forget(const ChunkId& id) {
  evict(id);
  cache_.erase(id);
}

void Holdings::evict(const ChunkId& id) {
  PATCHFS_ASSERT(log_.find(id) == nullptr);
  if (const std::optional<ChunkLocation> at = index_.locate(id)) {
    index_.erase_location(id, *at);
    ledger_.forget_bytes(at->segment, at->length);
  }
  index_.set_garbage(id, false);
  index_.set_missing(id, index_.references(id) > 0 && is_owed(id));
}

Result<Bytes> Holdings::load(const ChunkId& id, const ChunkLocation& at) {
  if (at.length > kMaxSealedChunkBytes) throw StoreDamaged("a chunk's row has too great a length");
  Result<Bytes> sealed = segments_.read(at.segment, at.offset, at.length);
  if (sealed && intact_chunk_id(*sealed) == id) {
    set_unreadable(id, at, false);
    return sealed;
  }
  if (Depot* depot = segments_.depot(); sealed && depot != nullptr) {
    if (depot->distrust(at.range())) return fail(std::errc::operation_in_progress);
    sealed = fail(std::errc::io_error);  // It may have come to harm on its way.
  }
  if (sealed) {
    if (keeper_ != nullptr) keeper_->destroyed(id);
    forget(id);
    return not_here(id);
  }
  // A bad sector or a lost file calls for a peer's copy. But the disk may recover, or the file be
  // put back, and there may be no peer.
  if (const std::errc code = sealed.error().code;
      code == std::errc::io_error || code == std::errc::no_such_file_or_directory) {
    keeper_ == nullptr || keeper_->damaged(id) || is_pinned(id) ? set_unreadable(id, at, true)
                                                                : forget(id);
    return not_here(id);
  }
  return sealed;
}

void Holdings::retain(const ChunkId& id) {
  const std::uint64_t count = index_.references(id);
  index_.set_references(id, count + 1);
  if (count == 0) classify(id, true);
}

void Holdings::release(const ChunkId& id) {
  const std::uint64_t count = index_.references(id);
  PATCHFS_ASSERT(count > 0);
  index_.set_references(id, count - 1);
  if (count > 1) return;
  classify(id, false);
  if (keeper_ != nullptr) keeper_->released(id);
}

void Holdings::pin(const ChunkId& id) {
  if (++pins_[id] == 1 && keeper_ != nullptr && !holds(id)) absent_pins_.insert(id);
}

void Holdings::unpin(const ChunkId& id) {
  const auto pin = pins_.find(id);
  PATCHFS_ASSERT(pin != pins_.end());
  if (--pin->second > 0) return;
  pins_.erase(pin);
  absent_pins_.erase(id);
  new_garbage_ = new_garbage_ || index_.references(id) == 0;
}

void Holdings::mark_unretained(const ChunkBatch& batch) {
  for (const ChunkBatch::Entry& entry : batch.entries()) {
    if (!entry.moved_from && index_.references(entry.id) == 0) classify(entry.id, false);
  }
}

void Holdings::classify(const ChunkId& id, bool retained) {
  const bool garbage = !retained && (log_.find(id) != nullptr || index_.locate(id));
  index_.set_garbage(id, garbage);
  index_.set_missing(id, retained && is_owed(id) && !holds(id));
  new_garbage_ = new_garbage_ || garbage;
}

void Holdings::set_unreadable(const ChunkId& id, ChunkLocation at, bool unreadable) {
  if (std::exchange(at.unreadable, unreadable) == unreadable) return;
  index_.set_location(id, at);
  cache_.erase(id);
  classify(id, index_.references(id) > 0);
}

}  // namespace patchfs
