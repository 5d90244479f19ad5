// All that watches one random run.
#pragma once

#include <optional>
#include <vector>

#include "sim/coverage.h"
#include "sim/history.h"
#include "sim/ledger.h"
#include "sim/model.h"
#include "sim/trace.h"

namespace patchfs::sim {

struct Witness {
  Trace trace;
  History history;
  Ledger ledger{trace};
  std::optional<Model> model;  // Only while no two sites act at once.
  Coverage coverage;
  std::vector<Act> acts;  // Since the last calm.
};

}  // namespace patchfs::sim
