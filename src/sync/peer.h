// What a node keeps in memory about each other member.
#pragma once

#include <map>
#include <string>

#include "sync/feed.h"
#include "sync/stream.h"

namespace patchfs {

struct Peer {
  Peer(const Log& its_log, bool near, std::uint64_t stream)
      : node(its_log.member.id()), log(its_log), is_near(near), inlet(stream) {}

  NodeId node;
  const Log& log;
  bool is_near;  // It is at this site.
  std::optional<Instant> heard;
  std::uint64_t incarnation = 0;  // As last heard.
  Report report;                  // Its latest, made whole. The stream is 0 if there is none.
  bool is_report_stale = false;   // A later one was lost.
  // Both sides have heard each other lately, and their logs agree.
  bool connected = false;
  Instant connected_since;

  // What this node found in that report, and says in its own.
  Restored restored{};
  std::optional<NodeId> branched;
  std::string split;             // Why its logs and ours cannot go on together, or empty.
  std::string refusal;           // How it says that this node was removed, or empty.
  std::optional<Secret> ticket;  // That came with it.
  std::string mistake;           // What was wrong with what it last sent, or empty.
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
    bool is_drained = false;  // Nothing is left to send, until a commit ends or it asks for more.
  };
  std::optional<Sending> sending;
  std::vector<ChunkId> urgent;  // Asked for by its readers, and waiting for bandwidth or a depot.
  struct SentPromise {
    std::uint64_t serial = 0;
    Instant at;
  };
  std::map<NodeId, SentPromise> promises_sent;
  Report reported;  // Whole.
  bool wants_whole = false;
  bool awaits_answer = false;
};

using Peers = std::map<NodeId, Peer>;

}  // namespace patchfs
