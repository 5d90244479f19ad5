// Requests that read and change settings.
#include <future>

#include "bucket/trial.h"
#include "core/files.h"
#include "core/units.h"
#include "daemon/handlers.h"
#include "daemon/layout.h"
#include "daemon/long_job.h"
#include "daemon/setting_keys.h"

namespace patchfs::handlers {
namespace {

Result<void> change(const Context& context, const NodeChange& change) {
  const NodeSettings before = context.settings;
  NodeSettings after = before;
  after.*change.setting->value = change.value;
  PATCHFS_TRY(check(after, ""));
  const Result<std::string> text = change.edit(context.directory);
  PATCHFS_TRY(text);
  PATCHFS_TRY(context.apply(after));
  Result<void> saved = replace_file(context.directory / layout::kSettings, *text);
  if (!saved) std::ignore = context.apply(before);
  return saved;
}

// An object store is tried first, on another thread. New ids count once the kernel has dropped the
// old.
class ChangeTask final : public tasks::LongJob {
 public:
  ChangeTask(const Context& context, NodeChange change, const std::string& credentials)
      : LongJob(context), change_(std::move(change)) {
    if (change_.setting->value != &NodeSettings::object_store || change_.value.empty()) return;
    trial_ = std::async(std::launch::async, try_bucket, context.directory, context.node.self().id(),
                        Bucket::parse(change_.value).value(), credentials, stop_.get_token());
  }
  ~ChangeTask() override { stop_.request_stop(); }

 private:
  std::optional<Result<Json>> work() override {
    if (trial_.valid()) {
      if (trial_.wait_for(Duration{}) != std::future_status::ready) return std::nullopt;
      if (const Result<void> tried = trial_.get(); !tried) return fail(tried.error());
    }
    Node& node = context().node;
    if (!commit_) {
      if (const Result<void> changed = change(context(), change_); !changed)
        return fail(changed.error());
      commit_ = node.flush();
      if (context().mount_point && change_.setting->key.ends_with("-map"))
        drop_point_ = node.volume().spoil_all();
    }
    if (drop_point_ && !node.volume().has_dropped(*drop_point_)) return std::nullopt;
    // The file has it, whether or not commits work.
    return node.durable() >= *commit_ || node.commit_error() ? std::optional(Result<Json>())
                                                             : std::nullopt;
  }

  [[nodiscard]] Instant wake() const override {
    return context().clock.now() + std::chrono::milliseconds(5);
  }

  NodeChange change_;
  std::stop_source stop_;
  std::future<Result<void>> trial_;
  std::optional<CommitId> commit_;
  std::optional<std::uint64_t> drop_point_;
};

}  // namespace

Started get(const Context& context, const Json& /*request*/) {
  SettingValues values = values_of(context.settings);
  values.merge(values_of(context.node.queue().settings()));
  if (context.settings.cache_size.empty() &&
      (context.node.self().cache || !context.settings.object_store.empty()))
    values["cache-size"] = exact_size(kDefaultCacheBytes);
  return tasks::answer(values);
}

Started set(const Context& context, const Json& request) {
  const std::string key = request.at("key");
  const Result<SettingChange> change = parse_setting(key, request.at("value").get<std::string>());
  PATCHFS_TRY(change);
  if (const auto* own = std::get_if<NodeChange>(&*change)) {
    if (own->setting->value == &NodeSettings::object_store)
      PATCHFS_TRY(context.node.check_server("have an object store"));
    return std::make_unique<ChangeTask>(context, *own, request.value("credentials", ""));
  }
  PATCHFS_TRY(context.node.check_key(key == "quota"
                                         ? "set the volume's quota, only its own max-stored"
                                         : "change the volume's settings"));
  context.node.set(std::get<Settings>(*change));
  return tasks::answer_once_durable(context, Json());
}

}  // namespace patchfs::handlers
