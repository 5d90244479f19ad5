// How much of each cache's log is safe, so that the cache may let go of those bytes.
#pragma once

#include <deque>
#include <span>

#include "sync/peer.h"

namespace patchfs {

// A patch is safe once two servers, or the only one, durably show it and hold its chunks. Servers
// pass on what they know of that, so a cache needs to reach only one of them.
class Custody {
 public:
  Custody(const Logs& logs, const ChunkStore& chunks) : logs_(logs), chunks_(chunks) {}

  // As in Replicator.
  void freeze();
  void thaw() { durable_ = frozen_; }

  void review(std::span<const Peer* const> connected);
  // At a cache, which knows best after a restart.
  void note_safe(std::uint64_t number) { raise(logs_.self(), number); }

  [[nodiscard]] std::uint64_t safe(NodeId cache) const;
  [[nodiscard]] std::uint64_t kept(NodeId cache) const;  // As in a LogReport.
  [[nodiscard]] std::size_t servers_needed() const;

 private:
  // Patches that are shown here with all their chunks.
  struct Range {
    std::uint64_t after = 0;
    std::uint64_t through = 0;
  };
  // The gaps outlast their patches, which may be dropped before the chunks come.
  struct Search {
    Range range;
    std::deque<std::pair<std::uint64_t, ChunkId>> gaps;
  };
  Range search(NodeId node, const Log& log);
  void raise(NodeId cache, std::uint64_t number);

  const Logs& logs_;
  const ChunkStore& chunks_;
  std::map<NodeId, Search> searches_;
  std::map<NodeId, Range> frozen_;
  std::map<NodeId, Range> durable_;
  std::map<NodeId, std::uint64_t> safe_;
};

}  // namespace patchfs
