// The one loop that gets the chunks which did not come with their patch.
#pragma once

#include <absl/container/btree_map.h>
#include <absl/container/btree_set.h>

#include <map>
#include <span>
#include <vector>

#include "sync/tuning.h"
#include "sync/wire.h"

namespace patchfs {

// Asks one peer at a time for each chunk, and the next if that one lacks it or does not answer.
class Fetcher {
 public:
  Fetcher(const ChunkStore& chunks, const SyncTuning& tuning) : chunks_(chunks), tuning_(tuning) {}

  // Something waits for this chunk.
  void hurry(const ChunkId& chunk);
  // Whether every connected peer lacked it when it was last hurried.
  [[nodiscard]] bool is_lost(const ChunkId& chunk) const { return lost_.contains(chunk); }

  void arrived(const ChunkId& chunk, Instant now);
  void lacked(const ChunkId& chunk, NodeId peer, Instant now);

  struct Source {
    NodeId node{};
    std::uint64_t stream = 0;
    Instant stream_heard;
    bool is_near = false;  // At this site. Those are asked first.
  };
  // What to ask of which of the connected peers now. Only hurried chunks, unless there is `room`.
  std::vector<std::pair<NodeId, Want>> plan(std::span<const Source> sources, bool room,
                                            Instant now);

 private:
  struct Ask {
    bool urgent = false;
    std::optional<Source> source;  // Empty until it is sent.
    Instant sent;
    std::vector<NodeId> lacking;
    std::size_t tries = 0;
  };

  void refill(Instant now);
  [[nodiscard]] bool is_pending(const Ask& ask, std::span<const Source> sources, Instant now) const;

  const ChunkStore& chunks_;
  SyncTuning tuning_;
  absl::btree_map<ChunkId, Ask> asks_;
  absl::btree_set<ChunkId> lost_;
  std::optional<ChunkId> cursor_;  // Of the pass over the missing chunks.
  Instant next_pass_;
  struct {
    Instant asked;
    Instant came;
  } last_answer_;
};

}  // namespace patchfs
