// Patches that make no sense, about the things that a tree holds. Most are well-formed.
#pragma once

#include "tests/fuzz/input.h"
#include "tree/patch.h"
#include "tree/view.h"

namespace patchfs::fuzz {

// The next patch of `author` after `last`. Authors share incarnations, so their ids collide.
Patch strange_patch(Input& input, const View& tree, NodeId author, const Patch& last);

Stamp strange_stamp(Input& input);
NodeId strange_node(Input& input);

// The few chunks that strange patches name.
Bytes strange_content(Input& input);

}  // namespace patchfs::fuzz
