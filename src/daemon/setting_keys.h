// The keys of `sitectl get` and `sitectl set`.
#pragma once

#include <filesystem>
#include <map>
#include <variant>

#include "daemon/node_settings.h"
#include "tree/patch.h"

namespace patchfs {

// Each key, with its exact value in a form that a person could have typed.
using SettingValues = std::map<std::string, std::string>;
SettingValues values_of(const NodeSettings& settings);
SettingValues values_of(const Settings& settings);

Result<void> check_setting_key(std::string_view key);

struct NodeChange {
  const NodeSetting* setting = nullptr;
  std::string value;

  // The text that the directory's settings file is to get.
  [[nodiscard]] Result<std::string> edit(const std::filesystem::path& directory) const;
};

// The change that gives `key` that value: to the volume's settings, or to this node's.
using SettingChange = std::variant<Settings, NodeChange>;
Result<SettingChange> parse_setting(std::string_view key, std::string_view value);

}  // namespace patchfs
