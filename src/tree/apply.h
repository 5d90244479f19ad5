#pragma once

#include "tree/patch.h"
#include "tree/view.h"

namespace patchfs {

// What a patch does to the tree, conflicts included (docs/conflicts.md). Deterministic and total;
// needs no key, clock or disk. Changing its outcome for any patch is a format change.
// Requires: is_well_formed(patch).
void apply(const Patch& patch, Transaction& tree);

}  // namespace patchfs
