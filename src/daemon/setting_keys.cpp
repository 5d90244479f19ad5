#include "daemon/setting_keys.h"

#include <array>

#include "core/files.h"
#include "core/units.h"
#include "daemon/layout.h"
#include "node/absences.h"

namespace patchfs {
namespace {

constexpr std::string_view kHistory = "history";
constexpr std::string_view kMaxAbsence = "max-absence";
constexpr std::string_view kQuota = "quota";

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

SettingValues values_of(const NodeSettings& settings) {
  SettingValues values;
  for (const NodeSetting& setting : node_settings())
    values.emplace(setting.key, settings.*setting.value);
  values["advertise"] = settings.address();
  if (settings.root_squash.empty()) values["root-squash"] = "off";
  return values;
}

SettingValues values_of(const Settings& settings) {
  return {{std::string(kHistory), exact_duration(settings.history().count())},
          {std::string(kMaxAbsence),
           exact_duration(settings.max_absence_seconds.value_or(kDefaultMaxAbsence.count()))},
          {std::string(kQuota), settings.quota_bytes > 0 ? exact_size(*settings.quota_bytes) : ""}};
}

Result<void> check_setting_key(std::string_view key) {
  SettingValues all = values_of(NodeSettings{});
  all.merge(values_of(Settings{}));
  std::string keys;
  for (const auto& [known, value] : all) {
    if (known == key) return {};
    keys += (keys.empty() ? "" : ", ") + known;
  }
  return fail(std::errc::invalid_argument, "there is no setting \"{}\"\nThe settings are: {}.",
              printable(key), keys);
}

Result<std::string> NodeChange::edit(const std::filesystem::path& directory) const {
  return read_small_file(directory / layout::kSettings).and_then([&](const Bytes& text) {
    return with_setting(text, *setting, value).map_error([](const Error& error) {
      return Error{error.code, fmt::format("{}: {}", layout::kSettings, error.what)};
    });
  });
}

Result<SettingChange> parse_setting(std::string_view key, std::string_view value) {
  PATCHFS_TRY(check_setting_key(key));
  if (const NodeSetting* setting = find_node_setting(key)) {
    return setting->normalise(value).map(
        [&](std::string exact) { return NodeChange{setting, std::move(exact)}; });
  }
  const auto name_key = [&](const Error& error) {
    return Error{error.code, fmt::format("{}: {}", key, error.what)};
  };
  const std::string_view amount = key == kQuota && means_none(value) ? "0" : trimmed(value);
  if (key == kQuota) {
    return parse_size(amount).map_error(name_key).map(
        [](std::uint64_t bytes) { return Settings{.quota_bytes = bytes}; });
  }
  const Result<Duration> duration = parse_duration(amount).map_error(name_key);
  PATCHFS_TRY(duration);
  const std::uint64_t seconds = std::chrono::ceil<std::chrono::seconds>(*duration).count();
  if (key == kHistory) return Settings{.history_seconds = seconds};
  if (seconds > 0) return Settings{.max_absence_seconds = seconds};
  return fail(std::errc::invalid_argument,
              "{}: that would remove a cache at each restart\nGive a time such as 30d.", key);
}

}  // namespace patchfs
