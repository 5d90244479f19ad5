// Exchanges logs, promises and chunks with the other members.
#pragma once

#include <functional>
#include <map>
#include <random>
#include <vector>

#include "core/frame.h"
#include "sync/custody.h"
#include "sync/fetcher.h"
#include "sync/frontiers.h"
#include "sync/lineage.h"
#include "sync/meter.h"
#include "sync/neighbours.h"
#include "sync/record_copy.h"
#include "sync/throttle.h"

namespace patchfs {

// The receiver is in charge: its reports say which logs it wants from whom, from where, and how
// many bytes it will take. Nothing is sent that is not durable here.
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
    std::function<std::optional<Secret>(NodeId)> ticket_for;  // A removed node that is being told.
  };
  Replicator(Parts parts, std::uint64_t seed, const SyncTuning& tuning);

  // False if no member has that key.
  bool receive(const PublicKey& from, ByteView frame);

  struct Appetite {
    bool congested = false;                 // Grant no more credit for now.
    std::uint64_t data_bytes = UINT64_MAX;  // The most file data to keep.
    std::uint64_t room_bytes = UINT64_MAX;  // The most to have on its way.
    bool crowded = false;            // A cache with no room: chunks are only lent to their readers.
    std::uint64_t first_unsent = 0;  // Of a cache's patches, the first whose bytes it still keeps.

    [[nodiscard]] bool is_full() const { return data_bytes == 0; }  // Patches come without bytes.
  };
  // Adds what there is to send, and returns when to call again at the latest.
  Instant send(Appetite appetite, std::vector<Frame>& frames);

  // Called when a commit takes its rows, and when they are durable.
  void freeze();
  void thaw();

  [[nodiscard]] const Peers& peers() const { return peers_; }
  [[nodiscard]] const Routes& routes() const { return routes_; }
  [[nodiscard]] const Custody& custody() const { return custody_; }
  Meter& meter() { return meter_; }
  void set_bandwidth(std::uint64_t bytes_per_second);
  void resume_feeds();  // They may have more to send.
  // Connected, or some way leads there.
  [[nodiscard]] bool reaches(NodeId node) const;
  [[nodiscard]] bool reaches_all_servers() const;
  [[nodiscard]] bool has_server() const;  // Connected.
  [[nodiscard]] bool is_superseded() const { return lineage_.superseded().has_value(); }

  // The members that may connect, and the addresses of those to dial.
  [[nodiscard]] std::vector<Contact> contacts() const;
  // Whether they may have changed since the last call.
  bool take_contacts_changed() { return std::exchange(contacts_changed_, false); }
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
  Result<void> on(Peer& peer, const Refusal& refusal);
  bool merge(Peer& peer, Report report);
  void set_refusal(Peer& peer, const std::string& refusal);
  Result<void> on_item(Peer& peer, const Item& item);
  Result<void> on_batch(Peer& peer, const PackedBatch& packed);
  Result<ChunkId> keep(const Chunk& chunk);
  Result<void> decline(const Chunk& chunk);

  void restart_inlet(Peer& peer);
  void unpin_early_chunks(Peer& peer);

  // Sending.
  void find_connected();
  Instant plan();
  [[nodiscard]] std::vector<LogReport> report_logs() const;
  [[nodiscard]] Report report_for(const Peer& peer, std::vector<LogReport> logs) const;
  void send_report(Peer& peer, Report report, bool beat);
  [[nodiscard]] std::string dismissal_of(const Peer& peer) const;
  void send_promises(Peer& peer);
  bool send_pieces(Peer& peer, std::uint64_t window_bytes);
  void send_urgent_chunks(Peer& peer);
  bool send_data(std::uint64_t window_bytes);
  void send_wants();
  void post(const Peer& peer, const Envelope& envelope);

  void meet_members();
  [[nodiscard]] Standing current_standing() const;
  [[nodiscard]] bool is_heard(const Peer& peer) const;
  std::uint64_t draw() { return random_() | 1; }

  Parts parts_;
  SyncTuning tuning_;
  std::mt19937_64 random_;
  Peers peers_;
  std::map<PublicKey, NodeId> by_key_;
  std::vector<const Peer*> connected_;
  Routes routes_;
  Custody custody_;
  Neighbours neighbours_;
  Lineage lineage_;
  Meter meter_;
  Throttle throttle_;
  NodeId last_served_{};
  std::optional<std::uint64_t> met_roster_;
  bool contacts_changed_ = true;
  bool is_silent_ = false;
  bool has_news_ = true;  // Since routes and reports were last worked out.
  Instant planned_;
  Instant heartbeat_due_;
  Standing standing_;
  Standing frozen_;
  Appetite appetite_;
  std::uint64_t data_bytes_left_ = UINT64_MAX;  // Megabytes may come between two calls to `send`.
  std::vector<Frame> outbox_;
  bool fetched_ = false;
};

}  // namespace patchfs
