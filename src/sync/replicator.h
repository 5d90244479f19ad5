// Exchanges logs, promises and chunks with the other members.
#pragma once

#include <map>
#include <random>
#include <vector>

#include "core/frame.h"
#include "sync/fetcher.h"
#include "sync/frontiers.h"
#include "sync/peer.h"
#include "sync/record_copy.h"

namespace patchfs {

// The receiver is in charge: its reports say which logs it wants from whom, from where, and how
// many bytes it will take. Each log is taken from one peer: its origin if that is connected, else
// one that has more of it. Nothing is sent that is not durable here.
class Replicator {
 public:
  struct Parts {
    Buffer& rows;
    Logs& logs;
    Queue& queue;
    ChunkStore& chunks;
    Frontiers& frontiers;
    Fetcher& fetcher;
    RecordCopy& copy;
    const Clock& clock;
  };
  Replicator(Parts parts, std::uint64_t seed, const SyncTuning& tuning);

  // False if no member has that key.
  bool receive(const PublicKey& from, ByteView frame);

  struct Appetite {
    bool congested = false;  // Grant no more credit for now.
    bool full = false;       // Take patches without their bytes.
  };
  // Adds what there is to send, and returns when to call again at the latest.
  Instant send(Appetite appetite, std::vector<Frame>& frames);

  // Called when a commit takes its rows, and when they are durable.
  void freeze() { frozen_ = current_standing(); }
  void thaw() { standing_ = frozen_; }

  [[nodiscard]] const std::map<NodeId, Peer>& peers() const { return peers_; }
  // Whether a chunk has arrived since the last call.
  bool take_fetched() { return std::exchange(fetched_, false); }

 private:
  // Receiving.
  Result<void> on(Peer& peer, Report report);
  Result<void> on(Peer& peer, const Piece& piece);
  Result<void> on(Peer& peer, const SignedPromise& promise);
  Result<void> on(Peer& peer, const Want& want);
  Result<void> on(Peer& peer, const Chunk& chunk);
  Result<void> on(Peer& peer, const Lack& lack);
  Result<void> on_item(Peer& peer, const Item& item);
  Result<void> on_batch(Peer& peer, const PackedBatch& packed);
  Result<ChunkId> keep(const Chunk& chunk);
  [[nodiscard]] Restored find_restored(const Report& report) const;
  void restart_inlet(Peer& peer);
  void unpin_early_chunks(Peer& peer);

  // Sending.
  void choose_sources();
  [[nodiscard]] Report report_for(const Peer& peer) const;
  Instant send_report(Peer& peer);
  [[nodiscard]] bool is_news(const Report& report, const Report& last) const;
  void send_promises(Peer& peer);
  bool send_pieces(Peer& peer, std::uint64_t window_bytes);
  void send_wants();
  void post(const Peer& peer, const Envelope& envelope);

  void meet_members();
  [[nodiscard]] Standing current_standing() const;
  [[nodiscard]] bool is_heard(const Peer& peer) const;
  std::uint64_t draw() { return random_() | 1; }

  Parts parts_;
  SyncTuning tuning_;
  std::mt19937_64 random_;
  std::map<NodeId, Peer> peers_;
  std::map<NodeId, NodeId> sources_;  // From whom each log is taken.
  Standing standing_;
  Standing frozen_;
  Appetite appetite_;
  std::vector<Frame> outbox_;
  bool fetched_ = false;
};

}  // namespace patchfs
