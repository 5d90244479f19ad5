// `patchfs-sim run` and `patchfs-sim scenario`. Both print their findings on stdout.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "core/result.h"

namespace patchfs::sim {

// A batch of this many runs fails if some conflict or fault never occurred in it.
constexpr std::uint64_t kLongBatch = 500;

struct Batch {
  std::uint64_t first_seed = 0;
  std::uint64_t runs = 1;
  bool trace = false;
  bool keep_going = false;
};

// If the engine fails an assertion or crashes, the seed and the trace go to stderr first.
Result<void> run_batch(const Batch& batch);

Result<void> run_scenario(const std::string& path);

// Prints a line of figures for each number of nodes.
Result<void> run_scales(const std::vector<std::size_t>& nodes);

}  // namespace patchfs::sim
