// Snapshots and history in random runs, and their oracles.
#pragma once

#include "sim/cluster.h"
#include "sim/witness.h"

namespace patchfs::sim {

// Throws a Violation unless a walk through that moment finds what the patches before it give, and
// all its chunks are kept. Returns how many files have yielded there.
std::size_t check_moment(Host& host, const Stamp& moment, const History& history);

class Pasts {
 public:
  Pasts(Random& random, Cluster& cluster, Witness& witness)
      : random_(random), cluster_(cluster), witness_(witness) {}

  void vary();  // Before a storm: draws how long history is.
  void tick();
  // Before the volume comes to rest. History ends, and in the last calm so do all snapshots.
  void wind_down(bool is_last);
  void judge(Host& host);  // Requires: all is quiet.

 private:
  static std::vector<NamedSnapshot> snapshots_at(Host& host);
  void check_any_cut(Host& host);

  Random& random_;
  Cluster& cluster_;
  Witness& witness_;
  bool is_used_ = false;
};

}  // namespace patchfs::sim
