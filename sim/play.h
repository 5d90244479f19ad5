// Plays a scenario on a cluster, in every order.
#pragma once

#include <string>
#include <vector>

#include "sim/scenario.h"

namespace patchfs::sim {

struct Outcome {
  std::string tree;   // As `describe` gives it.
  std::string order;  // The first that gave it, in words.
};

struct Played {
  std::size_t orders = 0;
  std::vector<Outcome> outcomes;  // No two alike.
};

// In each order, every node must end with the same tree, which must be the fold of all patches.
// Fails if not, or if a site's call does.
Result<Played> play(const Scenario& scenario);

// The lines that `tree` lacks or should not have. Empty if it is as expected.
std::string differences(const std::vector<std::string>& expected, std::string_view tree);

}  // namespace patchfs::sim
