// The keys of `sitectl get` and `sitectl set`.
#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "core/result.h"
#include "daemon/node_settings.h"
#include "node/status.h"

namespace patchfs {

// Each key, with its exact value in a form that a person could have typed.
std::vector<std::pair<std::string, std::string>> list_settings(const Status& status,
                                                               const NodeSettings& settings);

Result<void> check_setting_key(std::string_view key);

// The change that gives `key` that value: to the volume's settings, or to this cache's size.
using SettingChange = std::variant<Settings, std::uint64_t>;
Result<SettingChange> parse_setting(std::string_view key, std::string_view value);

}  // namespace patchfs
