#include "daemon/setting_keys.h"

#include <array>

#include "core/units.h"
#include "daemon/layout.h"

namespace patchfs {
namespace {

constexpr std::string_view kHistory = "history";
constexpr std::string_view kMaxAbsence = "max-absence";
constexpr std::string_view kCacheSize = "cache-size";

std::string exact_duration(std::uint64_t seconds) {
  constexpr std::array<std::pair<std::uint64_t, char>, 3> kUnits{
      {{86400, 'd'}, {3600, 'h'}, {60, 'm'}}};
  if (seconds == 0) return "0";
  for (const auto& [length, letter] : kUnits) {
    if (seconds % length == 0) return fmt::format("{}{}", seconds / length, letter);
  }
  return fmt::format("{}s", seconds);
}

}  // namespace

std::vector<std::pair<std::string, std::string>> list_settings(const Status& status,
                                                               const NodeSettings& settings) {
  return {{std::string(kHistory), exact_duration(status.history_seconds)},
          {std::string(kMaxAbsence), exact_duration(status.max_absence_seconds)},
          {std::string(kCacheSize), status.cache ? exact_size(status.cache->size_bytes) : ""},
          {"listen", settings.listen},
          {"advertise", settings.address()}};
}

Result<void> check_setting_key(std::string_view key) {
  std::string keys;
  for (const auto& [known, value] : list_settings({}, {})) {
    if (known == key) return {};
    keys += (keys.empty() ? "" : ", ") + known;
  }
  return fail(std::errc::invalid_argument, "there is no setting \"{}\"\nThe settings are: {}.",
              printable(key), keys);
}

Result<SettingChange> parse_setting(std::string_view key, std::string_view value) {
  PATCHFS_TRY(check_setting_key(key));
  const auto name_key = [&](const Error& error) {
    return Error{error.code, fmt::format("{}: {}", key, error.what)};
  };
  if (key == kCacheSize) return parse_cache_size(value).map_error(name_key);
  if (key != kHistory && key != kMaxAbsence) {
    return fail(std::errc::invalid_argument,
                "{} cannot change while the daemon runs\n"
                "Edit {} in the state directory, then restart patchfsd.",
                key, layout::kSettings);
  }
  const Result<Duration> duration = parse_duration(value).map_error(name_key);
  PATCHFS_TRY(duration);
  const std::uint64_t seconds = std::chrono::ceil<std::chrono::seconds>(*duration).count();
  if (key == kHistory) return Settings{.history_seconds = seconds};
  if (seconds > 0) return Settings{.max_absence_seconds = seconds};
  return fail(std::errc::invalid_argument,
              "{}: that would remove a cache at each restart\nGive a time such as 30d.", key);
}

}  // namespace patchfs
