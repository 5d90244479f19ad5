// A scenario: what some sites do around a partition, as text. docs/simulator.md has the format.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/clock.h"
#include "core/result.h"

namespace patchfs::sim {

// The number of delivery orders is the factorial of this.
constexpr std::size_t kMaxSites = 6;
constexpr std::size_t kMaxScenarioBytes = 1 * kMiB;
constexpr Time kScenarioStart{946'684'800};  // The start of 2000.

enum class Verb : std::uint8_t {
  // Of all sites.
  at,
  partition,
  either_order,
  sync,
  heal,
  // Of one site.
  write,
  save,
  vim,
  write_at,
  append,
  truncate,
  mkdir,
  rm,
  rm_r,
  rmdir,
  mv,
  exchange,
  ln,
  symlink,
  chmod,
  chown,
  xattr,
  open,
  close,
  restart,
};

struct Step {
  std::size_t line = 0;
  Verb verb{};
  std::optional<std::size_t> site;
  std::vector<std::string> words;  // Its paths and texts.
  std::uint64_t number = 0;        // Its one offset, size, mode, owner or time in seconds.
  std::vector<std::vector<std::size_t>> sides;
};

struct Scenario {
  std::vector<std::string> sites;
  std::vector<Step> steps;
  // Lines as `describe` gives them, in which `*` stands for any part of a name.
  std::optional<std::vector<std::string>> expected;
};

// An error about a line starts with "line N: ".
Result<Scenario> parse_scenario(std::string_view text);
// An error starts with the path.
Result<Scenario> load_scenario(const std::string& path);

}  // namespace patchfs::sim
