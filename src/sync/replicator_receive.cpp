// The half of Replicator that takes frames in.
#include <algorithm>

#include "core/overloaded.h"
#include "sync/replicator.h"

namespace patchfs {
namespace {

// Often only one of the two has the evidence, so each heeds the other's finding too.
std::string describe_split(Restored ours, Restored theirs) {
  if (ours == Restored::sender || theirs == Restored::receiver) {
    return "it remembers more of this node than this node does: this state directory is a "
           "restored backup or a clone\nCopy unsent work out of this mount, and join again with a "
           "new state directory.";
  }
  if (ours == Restored::receiver || theirs == Restored::sender) {
    return "it has lost what it once held: its state directory is a restored backup or a "
           "clone\nCopy unsent work out of its mount, and have it join again with a new state "
           "directory.";
  }
  return {};
}

}  // namespace

bool Replicator::receive(const PublicKey& from, ByteView frame) {
  meet_members();
  const auto found =
      std::ranges::find(peers_, from, [](const auto& entry) { return entry.second.key; });
  if (found == peers_.end()) return false;
  Peer& peer = found->second;

  const auto handle = [&]<class Message>(Message& message) -> Result<void> {
    if constexpr (requires { on(peer, std::move(message)); }) {
      return on(peer, std::move(message));
    } else {
      return fail(std::errc::bad_message, "it sent what only a newcomer and its sponsor say");
    }
  };
  Result<Envelope> envelope = from_frame(frame);
  const Result<void> outcome =
      envelope ? std::visit(handle, envelope->body) : fail(envelope.error());
  if (!outcome) {
    peer.mistake = outcome.error().what;
    peer.mistake_at = parts_.clock.now();
  }
  return true;
}

Result<void> Replicator::on(Peer& peer, Report report) {
  if (report.stream == 0 || std::ranges::adjacent_find(report.logs, std::greater_equal{},
                                                       &LogReport::node) != report.logs.end()) {
    return fail(std::errc::bad_message, "it sent a malformed report");
  }
  if (!is_heard(peer) || report.stream != peer.report.stream)
    peer.heartbeat_due = {};  // Answer at once.
  peer.heard = parts_.clock.now();
  peer.restored = find_restored(report);
  peer.split = describe_split(peer.restored, report.restored);
  if (!peer.sending || peer.sending->outlet.stream() != report.stream) {
    peer.sending.reset();
    peer.promises_sent.clear();
    if (report.received == 0) {
      peer.sending = {Outlet(report.stream, draw()), Feed(report)};
    } else {
      post(peer, {Piece{.stream = report.stream}});  // We cannot go on with it. This is a gap.
    }
  }
  peer.report = std::move(report);
  return {};
}

Restored Replicator::find_restored(const Report& report) const {
  if (report.copy_after || parts_.copy.progress()) return Restored::neither;
  const LogReport mine = report.of(parts_.logs.self());
  if ((mine.chain && !parts_.logs.agrees(mine.node, mine.held, *mine.chain)) ||
      mine.promise > standing_.promise) {
    return Restored::sender;
  }
  const auto was_dropped = [&](const LogReport& theirs) {
    const Log* log = parts_.logs.find(theirs.node);
    return log != nullptr && theirs.held < log->dropped;
  };
  return std::ranges::any_of(report.logs, was_dropped) ? Restored::receiver : Restored::neither;
}

Result<void> Replicator::on(Peer& peer, const Piece& piece) {
  if (!peer.split.empty()) return {};
  peer.inlet_heard = parts_.clock.now();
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
    if (appetite_.full) return {};
    const Result<ChunkId> id = keep(chunk);
    PATCHFS_TRY(id);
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
  return parts_.frontiers.accept(promise);
}

Result<void> Replicator::on(Peer& peer, const Want& want) {
  if (want.chunks.size() > (want.stream ? kMaxWantedChunks : kMaxUrgentChunks)) {
    return fail(std::errc::bad_message, "it asked for too many chunks at once");
  }
  if (!want.stream) {
    // A few bytes ask for megabytes. No honest peer has more chunks outstanding than this.
    if (std::cmp_greater(std::ranges::count(outbox_, peer.key, &Frame::peer), kMaxUrgentChunks))
      return {};
    for (const ChunkId& chunk : want.chunks) post(peer, answer_for<Envelope>(chunk, parts_.chunks));
  } else if (peer.sending && peer.sending->outlet.stream() == want.stream) {
    peer.sending->feed.want(want.chunks);
  }
  return {};
}

Result<ChunkId> Replicator::keep(const Chunk& chunk) {
  // What a reader waits for must not take the room that deleting needs.
  const Result<ChunkId> id = appetite_.full ? parts_.chunks.borrow_sealed(chunk.sealed)
                                            : parts_.chunks.add_sealed(chunk.sealed);
  if (!id) return fail(std::errc::bad_message, "it sent a damaged chunk");
  parts_.fetcher.arrived(*id, parts_.clock.now());
  fetched_ = true;
  return id;
}

Result<void> Replicator::on(Peer& /*peer*/, const Chunk& chunk) {
  PATCHFS_TRY(keep(chunk));
  return {};
}

Result<void> Replicator::on(Peer& peer, const Lack& lack) {
  parts_.fetcher.lacked(lack.chunk, peer.node, parts_.clock.now());
  return {};
}

}  // namespace patchfs
