// The daemon's results, in words. Names are escaped.
#pragma once

#include <nlohmann/json_fwd.hpp>

#include <filesystem>
#include <string>

#include "core/result.h"

namespace patchfs {

// `directory` goes into the commands that it suggests.
std::string status_report(const nlohmann::json& status, const std::string& directory);

std::string conflicts_report(const nlohmann::json& conflicts);

std::string verify_progress(const nlohmann::json& findings);  // Empty at the end.
std::string verify_report(const nlohmann::json& findings);
// The gravest thing that is wrong, if any.
Result<void> verdict(const nlohmann::json& findings, const std::filesystem::path& directory);

std::string pin_progress(const nlohmann::json& progress);
std::string remove_progress(const nlohmann::json& progress, const std::string& name);

// Who a sync waits for, and why: "lima (away for 3 days), pune (18 patches behind)".
std::string laggards(const nlohmann::json& progress);

}  // namespace patchfs
