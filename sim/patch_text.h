#pragma once

#include <string>

#include "tree/patch.h"

namespace patchfs::sim {

// One line, for whoever follows a trace into the engine. Ids and nodes are cut to four hex digits.
std::string describe(const Patch& patch);

}  // namespace patchfs::sim
