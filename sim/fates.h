// Oracles that judge a tree by the patches behind it, without applying any. `tree` is the fold of
// all patches but the Collect ones.
#pragma once

#include <span>

#include "sim/history.h"

namespace patchfs::sim {

using Patches = std::span<const History::Issued* const>;  // In queue order.

// A name that a user gave a file lasts until someone who had seen it given removes it.
void check_names_last(Patches patches, const View& tree);

// The file that a twin copy was removed for lasts until someone who knew of that gives it up.
void check_winners_last(Patches patches, const View& tree);

// What was seen and then replaced or deleted is gone, but for the races that docs/conflicts.md
// lists as keeping a deleted version. No earlier patch may be concurrent with one of `patches`.
void check_deleted_stay_deleted(Patches patches, const View& tree);

}  // namespace patchfs::sim
