// A large volume through a partition, and what that costs each node.
#pragma once

#include <cstdint>

#include "core/clock.h"

namespace patchfs::sim {

struct Scale {
  std::size_t sites = 0;
  std::size_t most_dials = 0;  // By any one node, at any look.
  std::size_t most_peers = 0;  // Connected, whoever dialled.
  // Received by a node, on average: from the partition until all is quiet, and then in a second.
  std::uint64_t work_bytes = 0;
  std::uint64_t idle_bytes = 0;
  // From the heal until every node shows every file, and until every queue is empty.
  Duration converged{};
  Duration retired{};
};

// Two nodes a site, 40 ms between sites. The sites are cut into three sides, and each node writes a
// file of 1 KiB. Throws a Violation unless all then show the same tree, with every file.
Scale run_scale(std::size_t nodes, std::uint64_t seed);

}  // namespace patchfs::sim
