// The settings of one node, and the TOML file that holds them.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "core/result.h"

namespace patchfs {

// Each is as it was typed, and empty if it is not set. node_settings.cpp says what they mean.
struct NodeSettings {
  std::string listen;
  std::string advertise;
  std::string cache_size;
  std::string bandwidth;
  std::string max_stored;
  std::string object_store;
  std::string metrics;
  std::string uid_map;
  std::string gid_map;
  std::string root_squash;

  // What peers dial. Empty if they cannot.
  [[nodiscard]] const std::string& address() const {
    return advertise.empty() ? listen : advertise;
  }
};

struct NodeSetting {
  std::string_view key;
  std::string NodeSettings::* value;
  std::string_view comment;
  std::string_view example;
  Result<std::string> (*read)(std::string_view value);

  // In its one exact form. Empty for `off`, `none` and the like.
  [[nodiscard]] Result<std::string> normalise(std::string_view typed) const;
};

const std::vector<NodeSetting>& node_settings();
const NodeSetting* find_node_setting(std::string_view key);

// Refuses one that is too small to work with.
Result<std::uint64_t> parse_cache_size(std::string_view text);

// An error names a setting as `prefix` and its key, so that "--" names the option that gave it.
Result<void> check(const NodeSettings& settings, std::string_view prefix);

// With a comment on each setting. Requires: they pass `check`.
std::string to_toml(const NodeSettings& settings);

// The same text, with only that setting changed. Requires: `value` is from `normalise`.
Result<std::string> with_setting(std::string_view toml, const NodeSetting& setting,
                                 std::string_view value);

// The result is normalised, and passes `check`.
Result<NodeSettings> parse_node_settings(std::string_view toml);

}  // namespace patchfs
