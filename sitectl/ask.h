// One request to the daemon, and its result.
#pragma once

#include <absl/functional/function_ref.h>
#include <nlohmann/json.hpp>

#include <filesystem>

#include "core/bytes.h"
#include "core/clock.h"
#include "core/result.h"
#include "sitectl/volume_path.h"

namespace patchfs {

constexpr Duration kDaemonPatience = std::chrono::seconds(30);

using OnProgress = absl::FunctionRef<void(const nlohmann::json&)>;
inline void ignore(const nlohmann::json& /*reply*/) {}

Result<nlohmann::json> ask(const std::filesystem::path& directory, std::string_view command,
                           nlohmann::json request = {}, OnProgress on_progress = ignore,
                           Duration patience = kDaemonPatience);

// Adds the "path", and names it in an error.
Result<nlohmann::json> ask_about(const std::filesystem::path& directory, std::string_view command,
                                 const std::filesystem::path& path, LastLink last,
                                 nlohmann::json request = {}, OnProgress on_progress = ignore);

// As a request takes it.
Result<nlohmann::json> locate(const std::filesystem::path& directory,
                              const std::filesystem::path& path, LastLink last);
nlohmann::json as_numbers(ByteView bytes);

// In ASCII, so that no name can drive a terminal. An `indent` of -1 gives one line.
void print_json(const nlohmann::json& json, int indent = 2);

}  // namespace patchfs
