// What a node keeps in memory about each other member.
#pragma once

#include <map>
#include <string>

#include "sync/feed.h"
#include "sync/stream.h"

namespace patchfs {

struct Peer {
  Peer(NodeId id, const PublicKey& transport_key, std::uint64_t stream)
      : node(id), key(transport_key), inlet(stream) {}

  NodeId node;
  PublicKey key;
  std::optional<Instant> heard;
  Report report;  // Its latest. The stream is 0 if there has been none.
  // Both sides have heard each other lately, and their logs agree.
  bool connected = false;
  Restored restored{};  // What this node found in that report, and says in its own.
  std::string split;    // Why its logs and ours cannot go on together, or empty.
  std::string mistake;  // What was wrong with what it last sent, or empty.
  Instant mistake_at;

  // From it.
  Inlet inlet;
  Instant inlet_heard;
  std::uint64_t credit = 0;
  std::vector<ChunkId> early_chunks;  // Pinned until the batch that they came ahead of.

  // To it.
  struct Sending {
    Outlet outlet;
    Feed feed;
  };
  std::optional<Sending> sending;
  std::map<NodeId, std::uint64_t> promises_sent;  // Their serials.
  Report reported;
  Instant reported_at;
  Instant heartbeat_due;
};

}  // namespace patchfs
