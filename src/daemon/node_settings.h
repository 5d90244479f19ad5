// The settings of one node, and the TOML file that holds them.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "core/result.h"

namespace patchfs {

struct NodeSettings {
  std::string listen;     // HOST:PORT, or empty to dial out only.
  std::string advertise;  // HOST:PORT, or empty if that is `listen`.

  std::string cache_size;  // As typed. Empty on a server.

  // What peers dial. Empty if they cannot.
  [[nodiscard]] const std::string& address() const {
    return advertise.empty() ? listen : advertise;
  }
};

// Refuses one that is too small to work with.
Result<std::uint64_t> parse_cache_size(std::string_view text);

// An error names a setting as `prefix` and its key, so that "--" names the option that gave it.
Result<void> check(const NodeSettings& settings, std::string_view prefix);

// With a comment on each setting. Requires: they pass `check`.
std::string to_toml(const NodeSettings& settings);

// The same text, with only that setting changed. Requires: `size` is from `exact_size`.
std::string with_cache_size(std::string_view toml, std::string_view size);

// The result passes `check`.
Result<NodeSettings> parse_node_settings(std::string_view toml);

}  // namespace patchfs
