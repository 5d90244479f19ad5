// The half of Replicator that takes frames in.
#include <algorithm>

#include "chunks/sealed_chunk.h"
#include "core/overloaded.h"
#include "sync/replicator.h"

namespace patchfs {

bool Replicator::receive(const PublicKey& from, ByteView frame) {
  meet_members();
  const auto found = by_key_.find(from);
  if (found == by_key_.end()) return false;
  if (is_silent_) return true;
  Peer& peer = peers_.at(found->second);
  meter_.add(peer.node, {.in_bytes = frame.size()});
  throttle_.received(peer, frame.size());

  const auto handle = [&]<class Message>(Message& message) -> Result<void> {
    if constexpr (requires { on(peer, std::move(message)); }) {
      return on(peer, std::move(message));
    } else {
      return fail(std::errc::bad_message, "it sent what only a newcomer and its sponsor say");
    }
  };
  Result<Envelope> envelope = from_frame(frame);
  if (peer.log.removal && !(envelope && std::holds_alternative<Refusal>(envelope->body))) {
    peer.heard = parts_.clock.now();  // So that it is told.
    return true;
  }
  const Result<void> outcome =
      envelope ? std::visit(handle, envelope->body) : fail(envelope.error());
  if (!outcome) {
    peer.mistake = outcome.error().what;
    peer.mistake_at = parts_.clock.now();
  }
  return true;
}

// False if it builds on one that was lost.
bool Replicator::merge(Peer& peer, Report report) {
  const bool is_whole = !report.partial;
  peer.is_report_stale =
      !is_whole && (peer.is_report_stale || report.serial != peer.report.serial + 1 ||
                    report.incarnation != peer.report.incarnation);
  if (peer.is_report_stale) return false;

  const std::vector<LogReport> changed = std::exchange(report.logs, {});
  const auto earlier = std::span(peer.report.logs).first(is_whole ? 0 : peer.report.logs.size());
  std::ranges::set_union(changed, earlier, std::back_inserter(report.logs), {}, &LogReport::node,
                         &LogReport::node);
  report.logs.resize(std::min(report.logs.size(), 2 * kMaxMembers));
  // A clone shares its original's connections, and may hear what was found of the other.
  if (report.hears != parts_.queue.incarnation() && report.restored == Restored::receiver) {
    report.restored = Restored::neither;
  }
  if (peer.sending && !changed.empty()) peer.sending->is_drained = false;
  has_news_ |= !changed.empty() || report.full != peer.report.full;
  peer.report = std::move(report);
  if (!parts_.copy.progress()) lineage_.examine(peer, changed, is_whole);
  return true;
}

Result<void> Replicator::on(Peer& peer, Report report) {
  if (report.stream == 0 || report.logs.size() > 2 * kMaxMembers ||
      std::ranges::adjacent_find(report.logs, std::greater_equal{}, &LogReport::node) !=
          report.logs.end()) {
    return fail(std::errc::bad_message, "it sent a malformed report");
  }
  peer.awaits_answer |= !is_heard(peer) || report.stream != peer.report.stream;
  peer.wants_whole |= report.wants_whole;
  peer.heard = parts_.clock.now();
  if (std::exchange(peer.incarnation, report.incarnation) != report.incarnation) peer.report = {};
  set_refusal(peer, "");
  const bool is_merged = merge(peer, std::move(report));
  has_news_ |= peer.awaits_answer || peer.wants_whole || !is_merged || !peer.split.empty();

  if (is_merged && (!peer.sending || peer.sending->outlet.stream() != peer.report.stream)) {
    peer.sending.reset();
    peer.promises_sent.clear();
    if (peer.report.received == 0) {
      peer.sending = {Outlet(peer.report.stream, draw()), Feed(peer.node, peer.report)};
    } else {
      post(peer, {Piece{.stream = peer.report.stream}});  // We cannot go on with it. This is a gap.
    }
  }
  return {};
}

Result<void> Replicator::on(Peer& peer, const Refusal& refusal) {
  constexpr std::size_t kMaxReasonBytes = 200;
  peer.heard = parts_.clock.now();
  set_refusal(peer, refusal.reason.substr(0, kMaxReasonBytes));
  peer.ticket = refusal.ticket;
  return {};
}

Result<void> Replicator::on(Peer& peer, const Piece& piece) {
  if (!peer.split.empty()) return {};
  peer.inlet_heard = parts_.clock.now();
  has_news_ = true;
  const std::size_t limit = parts_.copy.progress() ? kMaxRecordPartBytes : kMaxItemBytes;
  // Credit shrinks as peers connect, so a piece may have been sent under a larger one.
  const std::uint64_t window_bytes = std::max(tuning_.window_bytes, tuning_.piece_bytes);
  if (piece.stream == peer.inlet.stream() &&
      peer.inlet.received() + piece.bytes.size() > peer.credit + window_bytes) {
    restart_inlet(peer);
    return fail(std::errc::bad_message, "it sent far more than its credit");
  }
  Result<void> outcome =
      peer.inlet.accept(piece, limit, [&](const Item& item) { return on_item(peer, item); });
  if (outcome) return {};
  restart_inlet(peer);
  return outcome.error().code == std::errc::invalid_argument ? Result<void>() : outcome;
}

void Replicator::restart_inlet(Peer& peer) {
  unpin_early_chunks(peer);
  peer.inlet = Inlet(draw());
  peer.credit = 0;
}

void Replicator::unpin_early_chunks(Peer& peer) {
  for (const ChunkId& chunk : std::exchange(peer.early_chunks, {})) parts_.chunks.unpin(chunk);
}

Result<void> Replicator::on_item(Peer& peer, const Item& item) {
  const auto on_chunk = [&](const Chunk& chunk) -> Result<void> {
    if (data_bytes_left_ == 0) return decline(chunk);
    const std::uint64_t missing = parts_.chunks.usage().missing_chunks;
    const Result<ChunkId> id = keep(chunk);
    PATCHFS_TRY(id);
    // Something retains it. A cache gets only what it has asked for.
    if (parts_.chunks.usage().missing_chunks < missing || parts_.logs.own().member.cache) return {};
    if (peer.early_chunks.size() == kMaxWantedChunks) unpin_early_chunks(peer);
    parts_.chunks.pin(peer.early_chunks.emplace_back(*id));
    return {};
  };
  return std::visit(Overloaded{on_chunk, [&](const Lack& lack) { return on(peer, lack); },
                               [&](const PackedBatch& batch) { return on_batch(peer, batch); },
                               [&](const RecordPart& part) { return parts_.copy.accept(part); }},
                    item.body);
}

Result<void> Replicator::on_batch(Peer& peer, const PackedBatch& packed) {
  if (parts_.copy.progress()) return fail(std::errc::invalid_argument);
  auto patches = expand_strings(packed.patches, kMaxItemBytes);
  PATCHFS_TRY(patches);
  PATCHFS_TRY(parts_.queue.receive(
      {packed.node, packed.first, packed.previous, packed.signature, *std::move(patches)}));
  unpin_early_chunks(peer);
  return {};
}

Result<void> Replicator::on(Peer& peer, const SignedPromise& promise) {
  if (parts_.copy.progress() || !peer.split.empty()) return {};
  has_news_ = true;
  return parts_.frontiers.accept(promise);
}

Result<void> Replicator::on(Peer& peer, const Want& want) {
  if (want.chunks.size() > (want.stream ? kMaxWantedChunks : kMaxUrgentChunks)) {
    return fail(std::errc::bad_message, "it asked for too many chunks at once");
  }
  if (!want.stream) {
    // A few bytes ask for megabytes. No honest peer has more chunks outstanding than this.
    if (std::cmp_greater(std::ranges::count(outbox_, peer.log.member.transport_key, &Frame::peer),
                         kMaxUrgentChunks))
      return {};
    for (const ChunkId& chunk : want.chunks) {
      if (peer.urgent.size() < kMaxUrgentChunks && std::ranges::count(peer.urgent, chunk) == 0)
        peer.urgent.push_back(chunk);
    }
    send_urgent_chunks(peer);
  } else if (peer.sending && peer.sending->outlet.stream() == want.stream) {
    peer.sending->feed.want(want.chunks);
    peer.sending->is_drained = false;
  }
  return {};
}

Result<ChunkId> Replicator::keep(const Chunk& chunk) {
  // What a reader waits for must not take the room that deleting needs.
  Result<ChunkId> id = data_bytes_left_ == 0 || appetite_.crowded
                           ? parts_.chunks.borrow_sealed(chunk.sealed)
                           : parts_.chunks.add_sealed(chunk.sealed);
  if (!id) return fail(std::errc::bad_message, "it sent a damaged chunk");
  data_bytes_left_ -= std::min<std::uint64_t>(data_bytes_left_, chunk.sealed.size());
  parts_.fetcher.arrived(*id);
  fetched_ = true;
  return id;
}

// The fetcher must not wait for it, but ask anew once there is room.
Result<void> Replicator::decline(const Chunk& chunk) {
  if (const std::optional<ChunkId> id = stated_chunk_id(chunk.sealed)) parts_.fetcher.arrived(*id);
  return {};
}

Result<void> Replicator::on(Peer& /*peer*/, const Chunk& chunk) {
  // At a keyless node, no reader waits for it.
  if (data_bytes_left_ == 0 && parts_.logs.own().member.keyless) return decline(chunk);
  PATCHFS_TRY(keep(chunk));
  return {};
}

Result<void> Replicator::on(Peer& peer, const Lack& lack) {
  parts_.fetcher.lacked(lack.chunk, peer.node);
  return {};
}

}  // namespace patchfs
