// The requests behind `sitectl usage` and `sitectl watch`.
#include "daemon/descriptions.h"
#include "daemon/handlers.h"
#include "daemon/long_job.h"

namespace patchfs::handlers {
namespace {

// It never has a result. Each report of progress is a list of events.
class WatchTask final : public tasks::LongJob {
 public:
  WatchTask(const Context& context, Bytes path)
      : LongJob(context),
        subscription_(context.node.volume().bulletin().subscribe(std::move(path))) {}

 private:
  std::optional<Result<Json>> work() override { return std::nullopt; }

  Json progress() override {
    constexpr std::size_t kEventsPerReport = 256;
    constexpr std::array kDeeds{"created", "written", "changed", "renamed", "deleted", "conflict"};
    Json list = Json::array();
    auto& events = subscription_->events;
    for (; !events.empty() && list.size() < kEventsPerReport; events.pop_front()) {
      const auto& [deed, path, from, by] = events.front();
      Json& event = list.emplace_back(describe_author(context().node, by.node, by.time));
      event["event"] = kDeeds.at(static_cast<std::size_t>(deed));
      add_path(event, path.empty() ? "." : path);
      if (deed == Bulletin::Deed::renamed) add_path(event, from, "from");
    }
    if (events.empty() && std::exchange(subscription_->has_lost, false))
      list.push_back({{"event", "overflow"}});
    return list;
  }

  [[nodiscard]] bool has_news() const override { return !subscription_->events.empty(); }
  [[nodiscard]] Instant wake() const override {
    return has_news() ? Instant::min() : Instant::max();
  }

  std::shared_ptr<Bulletin::Subscription> subscription_;
};

}  // namespace

// It answers once the counts are on disk, so that none that was reported ever goes back.
Started usage(const Context& context, const Json& /*request*/) {
  context.node.save_traffic();
  context.node.flush();
  return tasks::answer_once_durable(context, describe_usage(context.node));
}

Started watch(const Context& context, const Json& request) {
  PATCHFS_TRY(context.node.check_key("read names"));
  return std::make_unique<WatchTask>(context, bytes_in(request));
}

}  // namespace patchfs::handlers
