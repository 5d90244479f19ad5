// How much of each cache's log is safe, so that the cache may let go of those bytes.
#pragma once

#include <span>

#include "sync/peer.h"

namespace patchfs {

// A patch is safe once two servers, or the only one, durably show it and miss no chunk. Servers
// pass on what they know of that, so a cache needs to reach only one of them.
class Custody {
 public:
  explicit Custody(const Logs& logs) : logs_(logs) {}

  void review(std::span<const Peer* const> connected, const Standing& own);

  [[nodiscard]] std::uint64_t safe(NodeId cache) const;
  [[nodiscard]] std::size_t servers_needed() const;

 private:
  const Logs& logs_;
  std::map<NodeId, std::uint64_t> safe_;
};

}  // namespace patchfs
