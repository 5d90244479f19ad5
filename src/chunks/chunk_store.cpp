#include "chunks/chunk_store.h"

#include "chunks/compactor.h"
#include "chunks/holdings.h"
#include "chunks/sealed_chunk.h"

namespace patchfs {

struct ChunkStore::State {
  State(Buffer& rows, Segments& its_segments, const VolumeKey* volume_key, ChunkTuning tuning,
        Delegate delegate)
      : segments(its_segments),
        key(volume_key),
        index(rows),
        ledger(rows),
        log(ledger, segments, key, delegate, tuning.segment_bytes),
        cache(tuning.cache_bytes),
        passing(tuning.cache_bytes / 8),
        opener(segments, key, std::move(delegate), tuning.cache_bytes),
        holdings(index, ledger, log, cache, segments),
        compactor(holdings, index, ledger, log, segments) {}

  Segments& segments;
  const VolumeKey* key;
  ChunkIndex index;
  SegmentLedger ledger;
  SegmentLog log;
  ChunkCache cache;
  ChunkCache passing;  // What was opened ahead. The kernel keeps that, and small memory is quick.
  Opener opener;
  Holdings holdings;
  Compactor compactor;
  std::uint64_t unprepared_reads = 0;

  std::shared_ptr<const Bytes> keep(ChunkCache& place, const ChunkId& id, Bytes opened) {
    opener.note_read(opened.size());
    auto plain = std::make_shared<const Bytes>(std::move(opened));
    place.insert(id, plain);
    return plain;
  }

  // With the key, it also opens the chunk and checks its id. Gives the length of the sealed chunk.
  Result<std::size_t> prove(const ChunkId& id, const ChunkLocation& at) {
    const Result<Bytes> sealed = holdings.load(id, at);
    PATCHFS_TRY(sealed);
    if (key == nullptr) return sealed->size();
    const std::optional<Bytes> plain = open_chunk(*key, *sealed);
    if (plain && key->chunk_id(*plain) == id) return sealed->size();
    holdings.forget(id);
    return not_here(id);
  }
};

ChunkStore::ChunkStore(Buffer& rows, Segments& segments, const VolumeKey* key, ChunkTuning tuning,
                       Delegate delegate)
    : state_(std::make_unique<State>(rows, segments, key, tuning, std::move(delegate))) {}

ChunkStore::~ChunkStore() = default;

bool ChunkStore::add(ByteView plain, const ChunkId& id) {
  PATCHFS_ASSERT(state_->key != nullptr && plain.size() <= kMaxChunkBytes);
  const bool is_in_depot = depot() != nullptr && holds(id) && reach(id) != Reach::here;
  if (state_->holdings.holds_intact(id)) return false;
  state_->holdings.admit(id, plain, /*sealed=*/false);
  return !is_in_depot;
}

Result<ChunkId> ChunkStore::add_sealed(ByteView sealed) {
  const std::optional<ChunkId> id = intact_chunk_id(sealed);
  if (!id) return fail(std::errc::bad_message, "a chunk is damaged: its checksum is wrong");
  // It has come for a reader, and must not use up the room that writers need meanwhile.
  if (depot() != nullptr && state_->key != nullptr && reach(*id) == Reach::cut_off)
    return borrow_sealed(sealed);
  if (state_->holdings.holds_intact(*id)) return *id;
  // Anyone can make a checksum. A forgery that we held would stand in for the real bytes.
  if (state_->key != nullptr && !is_authentic_chunk(*state_->key, sealed)) {
    return fail(std::errc::bad_message, "chunk {} was not sealed with this volume's key",
                hex(view(*id)));
  }
  state_->holdings.admit(*id, sealed, /*sealed=*/true);
  return *id;
}

Result<ChunkId> ChunkStore::borrow_sealed(ByteView sealed) {
  PATCHFS_ASSERT(state_->key != nullptr);
  const std::optional<ChunkId> id = intact_chunk_id(sealed);
  std::optional<Bytes> plain = id ? open_chunk(*state_->key, sealed) : std::nullopt;
  if (!plain) return fail(std::errc::bad_message, "a chunk is damaged");
  state_->cache.insert(*id, std::make_shared<const Bytes>(*std::move(plain)));
  return *id;
}

bool ChunkStore::holds(const ChunkId& id) const { return state_->holdings.holds(id); }

Result<std::shared_ptr<const Bytes>> ChunkStore::read(const ChunkId& id) {
  PATCHFS_ASSERT(state_->key != nullptr);
  for (ChunkCache* cache : {&state_->cache, &state_->passing}) {
    if (std::shared_ptr<const Bytes> cached = cache->find(id)) return cached;
  }
  if (std::optional<Bytes> opened = state_->opener.take(id))
    return state_->keep(state_->passing, id, *std::move(opened));
  const ChunkBatch::Entry* const in_memory = state_->log.find(id);
  if (in_memory != nullptr && !in_memory->sealed) return in_memory->bytes;

  const Result<Bytes> sealed = read_sealed(id);
  if (!sealed && (sealed.error().code == std::errc::operation_in_progress ||
                  sealed.error().code == std::errc::network_down))
    return not_here(id);
  PATCHFS_TRY(sealed);
  std::optional<Bytes> opened = open_chunk(*state_->key, *sealed);
  if (!opened) {
    if (in_memory == nullptr) state_->holdings.forget(id);  // Else at a read after its commit.
    return not_here(id);
  }
  if (in_memory == nullptr) ++state_->unprepared_reads;
  return state_->keep(state_->cache, id, *std::move(opened));
}

bool ChunkStore::open_ahead(const ChunkId& id, std::uint32_t bytes, std::uint64_t lead_bytes) {
  if (state_->opener.unread_bytes() >= lead_bytes) return false;
  const std::optional<ChunkLocation> at = state_->index.locate(id);
  if (!at || at->unreadable || at->length > kMaxSealedChunkBytes || is_open(id)) return true;
  const Reach found = depot() == nullptr ? Reach::here : depot()->reach(at->range());
  if (found == Reach::here) state_->opener.add(id, *at, bytes);
  return found != Reach::coming;
}

void ChunkStore::start_opening() { state_->opener.start(); }

bool ChunkStore::is_open(const ChunkId& id) const {
  return state_->opener.has(id) || state_->cache.has(id) || state_->passing.has(id) ||
         state_->log.find(id) != nullptr;
}

std::uint64_t ChunkStore::unprepared_reads() const { return state_->unprepared_reads; }

Result<Bytes> ChunkStore::read_sealed(const ChunkId& id) {
  if (const ChunkBatch::Entry* entry = state_->log.find(id)) {
    return entry->sealed ? *entry->bytes : seal_chunk(*state_->key, id, *entry->bytes);
  }
  const std::optional<ChunkLocation> at = state_->index.locate(id);
  if (!at) return not_here(id);
  return state_->holdings.load(id, *at);
}

Depot* ChunkStore::depot() const { return state_->segments.depot(); }

Reach ChunkStore::reach(const ChunkId& id) const { return state_->holdings.reach(id); }

bool ChunkStore::summon(const ChunkId& id) const {
  const Reach found = depot() == nullptr ? Reach::here : reach(id);
  if (found == Reach::away) depot()->summon(state_->index.locate(id)->range());
  return found == Reach::away || found == Reach::coming;
}

bool ChunkStore::tend_depot(bool closes_segment) {
  if (closes_segment) state_->log.close();
  depot()->tend(state_->log.first_open(),
                [&](SegmentId segment) { return state_->ledger.contains(segment); });
  return state_->log.has_open();
}

void ChunkStore::note_depot_news() { state_->compactor.search_again(); }

void ChunkStore::retain(const ChunkId& id) { state_->holdings.retain(id); }
void ChunkStore::release(const ChunkId& id) { state_->holdings.release(id); }
void ChunkStore::pin(const ChunkId& id) { state_->holdings.pin(id); }
void ChunkStore::unpin(const ChunkId& id) { state_->holdings.unpin(id); }

std::vector<ChunkId> ChunkStore::missing(const std::optional<ChunkId>& after,
                                         std::size_t limit) const {
  if (state_->index.missing_count() == 0) return {};  // Spares a walk over erased rows.
  return state_->index.list(Table::missing, after, limit);
}

std::vector<ChunkId> ChunkStore::known(const std::optional<ChunkId>& after,
                                       std::size_t limit) const {
  return state_->index.list(Table::chunks, after, limit);
}

bool ChunkStore::is_missing(const ChunkId& id) const { return state_->index.is_missing(id); }
bool ChunkStore::is_retained(const ChunkId& id) const { return state_->index.references(id) > 0; }

void ChunkStore::set_keeper(Keeper& keeper) { state_->holdings.set_keeper(keeper); }
void ChunkStore::reconsider(const ChunkId& id) { state_->holdings.reconsider(id); }
void ChunkStore::set_segment_bytes(std::size_t bytes) { state_->log.set_segment_bytes(bytes); }

const absl::btree_set<ChunkId>& ChunkStore::absent_pins() const {
  return state_->holdings.absent_pins();
}

std::optional<SegmentId> ChunkStore::segment_after(SegmentId segment) const {
  const std::optional<SegmentId> next = state_->ledger.first_after(segment);
  return next && state_->log.is_open(*next) ? std::nullopt : next;
}

SegmentId ChunkStore::newest_segment() const {
  return state_->ledger.newest().value_or(SegmentId{});
}

std::vector<ChunkStore::Placed> ChunkStore::contents(SegmentId segment) const {
  std::vector<Placed> chunks;
  for (auto chunk = state_->index.first_in(segment, 0); chunk;
       chunk = state_->index.first_in(segment, chunk->at.offset + 1)) {
    chunks.push_back(
        {chunk->id, chunk->at.length,
         state_->holdings.is_pinned(chunk->id) || state_->log.find(chunk->id) != nullptr});
  }
  return chunks;
}

std::uint64_t ChunkStore::freed_by_keeping(SegmentId segment, std::uint64_t bytes) const {
  const SegmentLedger::Account& account = state_->ledger.account(segment);
  const std::uint64_t live_bytes = account.live_bytes();
  return live_bytes - std::min(live_bytes, bytes) +
         (account.is_wasteful() ? 0 : account.dead_bytes());
}

void ChunkStore::evict(SegmentId segment, const std::vector<ChunkId>& chunks) {
  for (const ChunkId& id : chunks) state_->holdings.evict(id);
  state_->ledger.condemn(segment);
}

bool ChunkStore::compact() { return state_->compactor.step(); }

ChunkStore::Checked ChunkStore::check(const std::optional<ChunkLocation>& after, std::size_t limit,
                                      SegmentId through) {
  Checked checked{after.value_or(ChunkLocation{})};
  for (std::size_t count = 0; count < limit; ++count) {
    ChunkLocation& last = *checked.last;
    const std::optional<ChunkIndex::Placed> chunk =
        state_->index.first_in(last.segment, last.offset + 1);
    if (!chunk) {
      const std::optional<SegmentId> next = state_->ledger.first_after(last.segment);
      checked.last = next && *next <= through ? std::optional(ChunkLocation{*next}) : std::nullopt;
      if (!checked.last) break;
      continue;
    }
    // One that is about to be moved was checked for that.
    if (state_->log.find(chunk->id) == nullptr) {
      const Result<std::size_t> length = state_->prove(chunk->id, chunk->at);
      checked.waits = !length && length.error().code == std::errc::operation_in_progress;
      if (checked.waits) {
        state_->holdings.summon_from(chunk->at.segment, chunk->at.offset);
        break;
      }
      ++checked.chunks;
      checked.bytes += length.value_or(0);
      if (!length) ++(is_not_here(length.error()) ? checked.damaged : checked.skipped);
    }
    last = chunk->at;
  }
  return checked;
}

ChunkStore::Usage ChunkStore::usage() const {
  return {.stored_bytes = state_->ledger.stored_bytes(),
          .dead_bytes = state_->ledger.dead_bytes(),
          .missing_chunks = state_->index.missing_count(),
          .unfrozen_bytes = state_->log.next().memory_bytes(),
          .frozen_bytes = state_->log.frozen_bytes(),
          .doomed_bytes = state_->ledger.doomed_bytes(),
          .moving_bytes = state_->log.moving_bytes(),
          .dropped_bytes = state_->log.dropped_bytes()};
}

ChunkWork& ChunkStore::freeze() {
  state_->holdings.mark_unretained(state_->log.next());
  return state_->log.freeze();
}

void ChunkStore::thaw() { state_->compactor.committed(state_->log.thaw()); }

}  // namespace patchfs
