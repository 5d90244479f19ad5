// Oracles that read the rows of a tree.
#pragma once

#include <optional>
#include <string>

#include "queue/usage.h"
#include "tree/view.h"

namespace patchfs::sim {

// Names the first row in which they differ.
std::optional<std::string> first_difference(const View& one, const View& other);

// The rows that can be reached from the root, without the fields that only settle conflicts.
// Throws a Violation unless the tree is valid: no orphan, no cycle, and every count right.
MemoryTree visible_rows(const View& tree);

// Throws a Violation if any other row is left. Requires: every grave has been collected.
void check_nothing_dead(const View& tree);

// Throws a Violation unless it is the sum over the tree.
void check_usage(const View& tree, const Usage& usage);

}  // namespace patchfs::sim
