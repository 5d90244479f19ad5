// Whom a node dials. It takes the calls of every member.
#pragma once

#include <set>

#include "sync/routes.h"

namespace patchfs {

// In a small volume, every server. In a large one, the servers of its site and a few others, drawn
// by a hash. It also tries, in turns, the members to whom no way leads, so that any two nodes which
// can reach each other through others do.
class Neighbours {
 public:
  Neighbours(const Logs& logs, const Routes& routes, const Clock& clock, const SyncTuning& tuning)
      : logs_(logs), routes_(routes), clock_(clock), tuning_(tuning) {}

  // At each heartbeat, and when the members change. True if the choice has changed.
  bool choose(const Peers& peers, bool is_beat);
  [[nodiscard]] bool dials(NodeId node) const {
    return dialled_.contains(node) || node == leaving_;
  }
  // Its connection is about to be closed, or just was, so neither side should count on it.
  [[nodiscard]] bool parts_from(NodeId node) const { return parted_.contains(node); }

 private:
  using Candidates = std::vector<const Peer*>;
  void choose_some(const Peers& peers, const Candidates& candidates);
  void dial_next(const Candidates& candidates, std::size_t count,
                 absl::FunctionRef<bool(const Peer&)> suits);
  void shed_one(const Peers& peers);
  void dial_removed(const Peers& peers);

  const Logs& logs_;
  const Routes& routes_;
  const Clock& clock_;
  SyncTuning tuning_;
  std::set<NodeId> dialled_;
  std::optional<NodeId> leaving_;  // Still dialled for a heartbeat, so that it can be told.
  std::map<NodeId, Instant> parted_;
  std::set<NodeId> shed_;
  std::map<NodeId, Instant> tried_;  // When each was last dialled anew, or last connected.
};

}  // namespace patchfs
