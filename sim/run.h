// One random run: storms of work and faults, each followed by a calm in which all must be well.
#pragma once

#include <cstdint>
#include <cstdio>
#include <optional>
#include <string>

#include "sim/coverage.h"

namespace patchfs::sim {

constexpr std::uint64_t kMinOperations = 500;

struct Report {
  std::size_t nodes = 0;
  std::uint64_t operations = 0;  // That succeeded.
  std::uint64_t patches = 0;
  std::uint64_t digest = 0;  // Of every call, fault and frame, with their times.
  Coverage coverage;
  std::optional<std::string> failure;  // The seed, the oracle and a short trace.
};

// With `echo`, prints the whole trace there, and every patch.
Report run(std::uint64_t seed, std::FILE* echo = nullptr);

// The text for a failure of the run in progress, if there is one. For a program that is aborting.
std::optional<std::string> describe_current_run(std::string_view cause);

}  // namespace patchfs::sim
