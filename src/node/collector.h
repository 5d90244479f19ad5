// Issues the Collect patches that empty old graves.
#pragma once

#include "node/tuning.h"
#include "queue/queue.h"

namespace patchfs {

// Collection is a patch, and not each node's own affair, so that the tree stays a pure function of
// the patches and every node's record holds the same rows. The node that dug the oldest grave does
// it for all, which mostly keeps two from doing the same work. If it does not, any other will.
class Collector {
 public:
  Collector(Queue& queue, const Logs& logs, const Clock& clock, const Tuning& tuning);

  // Issues at most one patch, for graves through `collectable`. Returns
  // when to call again at the latest.
  Instant tick(const Stamp& collectable);

  [[nodiscard]] bool has_graves() const;

 private:
  [[nodiscard]] std::optional<Stamp> oldest_grave(const Stamp& through) const;
  bool collect_some(const Stamp& collectable);

  Queue& queue_;
  const Logs& logs_;
  const Clock& clock_;
  const Tuning& tuning_;
  Stamp emptied_;  // There is no grave through here.
  std::optional<Stamp> waiting_grave_;
  Instant waiting_since_;
  bool collecting_ = false;
  Instant due_;
};

}  // namespace patchfs
