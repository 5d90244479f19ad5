// Requests about snapshots and history.
#include <algorithm>

#include "core/time_text.h"
#include "core/units.h"
#include "daemon/descriptions.h"
#include "daemon/handlers.h"
#include "daemon/long_job.h"
#include "volume/chronicle.h"
#include "volume/restorer.h"

namespace patchfs::handlers {
namespace {

class LogTask final : public tasks::LongJob {
 public:
  LogTask(const Context& context, Bytes path)
      : LongJob(context),
        hold_(context.node.hold_retirement()),
        chronicle_(context.node.queue(), context.node.key(), context.node.logs(), std::move(path)) {
  }

 private:
  std::optional<Result<Json>> work() override {
    if (chronicle_.advance()) return std::nullopt;
    constexpr std::array kDeeds{"created",  "written",    "changed",
                                "replaced", "moved away", "deleted"};
    Json events = Json::array();
    for (const auto& [deed, by] : chronicle_.events()) {
      Json& event = events.emplace_back(describe_author(context().node, by.node, by.time));
      event["event"] = kDeeds.at(static_cast<std::size_t>(deed));
    }
    return Result<Json>(std::move(events));
  }

  [[nodiscard]] Instant wake() const override { return Instant::min(); }

  std::shared_ptr<void> hold_;
  Chronicle chronicle_;
};

class RestoreTask final : public tasks::LongJob {
 public:
  RestoreTask(const Context& context, Restorer restorer)
      : LongJob(context), hold_(context.node.hold_retirement()), restorer_(std::move(restorer)) {}

 private:
  std::optional<Result<Json>> work() override {
    Node& node = context().node;
    has_more_ = false;
    if (commit_)
      return node.durable() >= *commit_ ? Result<Json>(progress()) : obstacle_to(*commit_);
    if (const std::optional<Error>& error = node.commit_error()) return fail(*error);
    if (node.is_congested()) return std::nullopt;
    const Result<bool> has_more = restorer_.advance();
    if (!has_more) return fail(with_undo(has_more.error()));
    if (restorer_.is_done()) commit_ = node.flush();
    has_more_ = *has_more || commit_;
    return std::nullopt;
  }

  [[nodiscard]] Error with_undo(Error error) const {
    if (const std::vector<Bytes>& kept = restorer_.outcome().kept; !kept.empty())
      error.what += " To undo what it did, restore with --at " + kept.front() + '.';
    return error;
  }

  Json progress() override {
    const Restorer::Outcome& outcome = restorer_.outcome();
    Json json = {{"entries", outcome.entries},       {"restored", outcome.restored},
                 {"removed", outcome.removed},       {"earlier", outcome.earlier},
                 {"lost_count", outcome.lost_count}, {"kept", outcome.kept}};
    Json& lost = json["lost"] = Json::array();
    for (const Bytes& path : outcome.lost) add_path(lost.emplace_back(), path);
    return json;
  }

  [[nodiscard]] Instant wake() const override {
    return has_more_ ? Instant::min() : Instant::max();
  }

  std::shared_ptr<void> hold_;
  Restorer restorer_;
  bool has_more_ = true;
  std::optional<CommitId> commit_;
};

// "at" names a snapshot, or else is the "time" that sitectl has read it as.
Result<Stamp> moment_in(Node& node, const Json& request) {
  const Bytes name = bytes_in(request, "at");
  if (const std::optional<NamedSnapshot> snapshot = node.volume().snapshots().find(name))
    return snapshot->stamp;
  if (!request.contains("time")) {
    return fail(std::errc::invalid_argument,
                "\"{}\" is neither a snapshot nor a time\n`sitectl snapshot DIR list` shows the "
                "snapshots. Write a time like \"2030-01-15 09:00\" or \"2h ago\".",
                printable(name));
  }
  const Time time{request.at("time").at(0), request.at("time").at(1)};
  if (const std::optional<Stamp> moment = moment_at(node.queue(), time)) return *moment;
  const std::optional<Time> since = node.status().history_since;
  return fail(std::errc::invalid_argument, "history does not reach back to {}\n{}",
              format_time(time),
              since ? "It begins at " + format_time(*since) + "."
                    : "It has no earlier state. See `sitectl get DIR history`.");
}

Started change_snapshots(const Context& context, const Json& request,
                         Result<Snapshot> (Snapshots::*change)(ByteView) const) {
  PATCHFS_TRY(context.node.check_key("make or delete snapshots"));
  const Result<Snapshot> snapshot =
      (context.node.volume().snapshots().*change)(bytes_in(request, "name"));
  PATCHFS_TRY(snapshot);
  context.node.issue(*snapshot);
  return tasks::answer_once_durable(context, Json());
}

}  // namespace

Started create_snapshot(const Context& context, const Json& request) {
  return change_snapshots(context, request, &Snapshots::creation);
}

Started delete_snapshot(const Context& context, const Json& request) {
  return change_snapshots(context, request, &Snapshots::deletion);
}

Started list_snapshots(const Context& context, const Json& /*request*/) {
  PATCHFS_TRY(context.node.check_key("read names"));
  std::map<Stamp, Bytes> names;
  context.node.volume().snapshots().scan([&](const NamedSnapshot& snapshot) {
    return names.emplace(snapshot.stamp, snapshot.name).second;
  });
  Json list = Json::array();
  for (const auto& [stamp, name] : names) {
    Json& snapshot = list.emplace_back(describe_author(context.node, stamp.node, time_of(stamp)));
    add_path(snapshot, name, "name");
    snapshot["settled"] = stamp <= context.node.queue().state().record.settled;
  }
  return tasks::answer(std::move(list));
}

Started log(const Context& context, const Json& request) {
  PATCHFS_TRY(context.node.check_key("read names"));
  context.node.volume().flush();
  return std::make_unique<LogTask>(context, bytes_in(request));
}

Started restore(const Context& context, const Json& request) {
  PATCHFS_TRY(context.node.check_key("restore"));
  PATCHFS_TRY(context.node.check_standing());
  Volume& volume = context.node.volume();
  volume.flush();
  const Result<Stamp> moment = moment_in(context.node, request);
  PATCHFS_TRY(moment);
  Result<Restorer> restorer = Restorer::begin(
      volume, {bytes_in(request), bytes_in(request, "to"), *moment, request.at("delete")});
  PATCHFS_TRY(restorer);
  return std::make_unique<RestoreTask>(context, *std::move(restorer));
}

}  // namespace patchfs::handlers
