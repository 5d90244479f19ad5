// The bytes of all frames that this node has ever exchanged with each member.
#pragma once

#include <map>
#include <set>

#include "core/ids.h"
#include "store/buffer.h"

namespace patchfs {

// Counts are saved with each commit, and cause one only after a mebibyte, so that heartbeats leave
// an idle disk alone.
class Meter {
 public:
  struct Count {
    std::uint64_t in_bytes = 0;
    std::uint64_t out_bytes = 0;
  };

  explicit Meter(Buffer& rows);

  void add(NodeId peer, Count count);
  void save();
  [[nodiscard]] const std::map<NodeId, Count>& all() const { return counts_; }

 private:
  Buffer& rows_;
  std::map<NodeId, Count> counts_;
  std::set<NodeId> unsaved_;
  std::uint64_t unsaved_bytes_ = 0;
};

}  // namespace patchfs
