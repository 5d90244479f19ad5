// `sitectl get` and `set`.
#include "bucket/trial.h"
#include "core/files.h"
#include "daemon/layout.h"
#include "daemon/setting_keys.h"
#include "daemon/stored_node.h"
#include "sitectl/ask.h"
#include "sitectl/commands.h"

namespace patchfs::commands {
namespace {

namespace fs = std::filesystem;
using Json = nlohmann::json;

bool is_stopped(const Result<Json>& answer) {
  return !answer && answer.error().code == std::errc::connection_refused;
}

Result<Json> get_stopped(const fs::path& path) {
  return StateDirectory::open(path)
      .and_then(&StateDirectory::read_settings)
      .map([](const NodeSettings& settings) { return Json(values_of(settings)); });
}

Result<void> set_stopped(const fs::path& path, const NodeChange& change) {
  const Result<StateDirectory> directory = StateDirectory::open(path);
  PATCHFS_TRY(directory);
  const Result<std::string> text = change.edit(directory->path());
  PATCHFS_TRY(text);
  if (change.setting->value == &NodeSettings::object_store && !change.value.empty()) {
    const auto stored = StoredNode::open(*directory);
    PATCHFS_TRY(stored);
    PATCHFS_TRY((*stored)->node().check_server("have an object store"));
    PATCHFS_TRY(try_bucket(directory->path(), (*stored)->identity().id(),
                           Bucket::parse(change.value).value(), "", {}));
    PATCHFS_TRY(Credentials::find(directory->path()).and_then([&](const Credentials& found) {
      return found.save(directory->path());
    }));
  }
  return replace_file(*directory / layout::kSettings, *text);
}

}  // namespace

Result<void> get(const fs::path& directory, const std::optional<std::string>& key, Format format) {
  Result<Json> values = ask(directory, "get");
  if (is_stopped(values) && key && find_node_setting(*key) != nullptr)
    values = get_stopped(directory);
  return values.map([&](const Json& all) {
    if (format == Format::json) return print_json(key ? Json{{*key, all.at(*key)}} : all);
    if (key) return fmt::print("{}\n", all.at(*key).get<std::string>());
    for (const auto& [name, value] : all.items()) fmt::print("{} = {}\n", name, value.dump());
  });
}

Result<void> set(const fs::path& directory, const std::string& key, const std::string& value) {
  const Result<SettingChange> change = parse_setting(key, value);
  PATCHFS_TRY(change);
  const auto* own = std::get_if<NodeChange>(&*change);
  Json request = {{"key", key}, {"value", value}};
  if (own != nullptr && own->setting->value == &NodeSettings::object_store)
    request["credentials"] = Credentials::find(directory).map(&Credentials::text).value_or("");
  const Result<Json> answer = ask(directory, "set", request);
  return is_stopped(answer) && own != nullptr ? set_stopped(directory, *own) : answer.map(ignore);
}

}  // namespace patchfs::commands
