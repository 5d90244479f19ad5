#include "daemon/setting_keys.h"

#include <array>

#include "core/units.h"
#include "daemon/layout.h"

namespace patchfs {
namespace {

constexpr std::string_view kHistory = "history";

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

Result<Settings> parse_setting(std::string_view key, std::string_view value) {
  PATCHFS_TRY(check_setting_key(key));
  if (key != kHistory) {
    return fail(std::errc::invalid_argument,
                "{} cannot change while the daemon runs\n"
                "Edit {} in the state directory, then restart patchfsd.",
                key, layout::kSettings);
  }
  const Result<Duration> history = parse_duration(value);
  if (!history) return fail(history.error().code, "{}: {}", key, history.error().what);
  return Settings{.history_seconds = std::chrono::ceil<std::chrono::seconds>(*history).count()};
}

}  // namespace patchfs
