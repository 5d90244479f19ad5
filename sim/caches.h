// What the users of caches do to them, and the oracles for caches.
#pragma once

#include <map>
#include <set>

#include "sim/cluster.h"
#include "sim/witness.h"

namespace patchfs::sim {

class Caches {
 public:
  Caches(Random& random, Cluster& cluster, Witness& witness)
      : random_(random), cluster_(cluster), witness_(witness) {}

  // Each chunk that a cache shows is there or on a server. Requires: the host is ready.
  void check_custody(Host& cache);

  // These require that all is quiet. The first holds a cache to its size and its pins.
  void judge(Host& cache);
  void change_pins(Host& cache);

 private:
  [[nodiscard]] bool may_be_elsewhere(const ChunkId& chunk, const Host& cache);

  Random& random_;
  Cluster& cluster_;
  Witness& witness_;
  std::map<std::size_t, std::set<ChunkId>> held_;  // By each cache, when it was last checked.
};

}  // namespace patchfs::sim
