// Dead links and replaced versions stay in the tree while a patch could still name them. Each has
// a grave, by which a Collect patch finds it.
#pragma once

#include "tree/state.h"

namespace patchfs {

// By one patch, so that a huge file takes many. Part of the format.
constexpr std::size_t kMaxCollectedExtents = 4096;

void dig_grave(Transaction& tree, const Stamp& stamp, Id id);

// Visits the stamps of the graves in (after, through], in order, while `visit` returns true.
void scan_graves(const View& tree, const Stamp& after, const Stamp& through,
                 absl::FunctionRef<bool(const Stamp&, Id)> visit);

std::optional<Stamp> first_grave(const View& tree, const Stamp& after, const Stamp& through);

// Goes as far through the range as one patch may.
void collect(Transaction& tree, const Collect& range);

}  // namespace patchfs
