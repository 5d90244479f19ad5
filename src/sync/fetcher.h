// The one loop that gets the chunks which did not come with their patch.
#pragma once

#include <absl/container/btree_map.h>

#include <deque>
#include <map>
#include <span>
#include <vector>

#include "sync/pipe.h"
#include "sync/tuning.h"
#include "sync/wire.h"

namespace patchfs {

constexpr std::uint32_t kUsualChunkBytes = 64 * kKiB;  // For one whose size is not known.

// Asks one peer at a time for each chunk, and the next if that one lacks it or does not answer. It
// fetches the store's missing chunks by itself. What a depot holds comes from there, unless that is
// down.
class Fetcher {
 public:
  Fetcher(const ChunkStore& chunks, const Clock& clock, const SyncTuning& tuning)
      : chunks_(chunks), clock_(clock), tuning_(tuning) {}

  // Something waits for this chunk. Say so again from time to time, for as long as it does.
  void hurry(const ChunkId& chunk);
  // It will be needed. Asks are served in order, and forgotten when no peer is connected.
  void want(const ChunkId& chunk, std::uint32_t bytes);
  // Whether another `want` would be sent at once.
  [[nodiscard]] bool has_room() const;
  [[nodiscard]] bool awaits_urgent() const { return urgent_flying_ > 0; }
  [[nodiscard]] std::uint64_t wanted_bytes() const { return wanted_bytes_; }
  [[nodiscard]] bool is_asked(const ChunkId& chunk) const {
    return asks_.contains(chunk) ||
           (chunks_.depot() != nullptr && chunks_.reach(chunk) == Reach::coming);
  }
  // Whether every connected peer lacked it when it was last hurried or wanted.
  [[nodiscard]] bool is_lost(const ChunkId& chunk) const { return lost_.contains(chunk); }

  void arrived(const ChunkId& chunk);
  void lacked(const ChunkId& chunk, NodeId peer);

  enum class Tier : std::uint8_t { near_server, far_server, cache };  // Asked in this order.
  struct Source {
    NodeId node{};
    std::uint64_t stream = 0;
    Instant stream_heard;
    Tier tier{};
  };
  // What to ask of which of the connected peers now. Only hurried chunks, unless there is `room`.
  std::vector<std::pair<NodeId, Want>> plan(std::span<const Source> sources, bool room);

 private:
  enum class Need : std::uint8_t { missing, wanted, urgent };
  struct Ask {
    Need need{};
    std::uint32_t bytes = 0;
    std::optional<Source> source;  // Empty until it is sent.
    Instant sent;
    std::vector<NodeId> lacking;
    std::size_t timeouts = 0;
  };
  using Asks = absl::btree_map<ChunkId, Ask>;
  using Wants = std::map<std::pair<NodeId, bool>, Want>;
  struct Supplier {
    Pipe pipe;
    // The last answer, and when that was asked for.
    Instant answered;
    Instant asked;
  };

  void add(const ChunkId& chunk, Need need, std::uint32_t bytes);
  void recall(Ask& ask);
  void ask_again(const ChunkId& chunk, Ask& ask);
  void erase(Asks::iterator ask);
  void note_answer(const Ask& ask);

  void refill();
  [[nodiscard]] Instant awaited_since(const Ask& ask) const;
  [[nodiscard]] bool is_overdue(const Ask& ask, std::span<const Source> sources) const;
  std::optional<Source> choose(const Ask& ask, std::span<const Source> sources);
  void send(std::deque<ChunkId>& line, std::span<const Source> sources, Wants& wants);

  const ChunkStore& chunks_;
  const Clock& clock_;
  SyncTuning tuning_;
  Asks asks_;
  // Yet to be sent. An entry may be out of date.
  std::deque<ChunkId> urgent_;
  std::deque<ChunkId> bulk_;
  std::size_t urgent_flying_ = 0;
  std::uint64_t wanted_bytes_ = 0;  // Of all asks that are not urgent.
  std::uint64_t window_bytes_ = 0;
  std::map<NodeId, Supplier> suppliers_;
  absl::btree_map<ChunkId, Instant> lost_;
  std::optional<ChunkId> cursor_;  // Of the pass over the missing chunks.
  Instant next_pass_;
  Instant next_check_;
};

}  // namespace patchfs
