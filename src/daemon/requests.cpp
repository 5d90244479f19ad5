#include "daemon/requests.h"

#include <nlohmann/json.hpp>

#include <array>

#include "core/address.h"
#include "core/units.h"
#include "daemon/descriptions.h"
#include "daemon/files.h"
#include "daemon/setting_keys.h"
#include "node/remover.h"
#include "node/verifier.h"

namespace patchfs {
namespace {

using Json = nlohmann::json;
using Job = ControlServer::Job;
using Context = Requests::Context;
using Started = Result<std::unique_ptr<Job>>;

constexpr Duration kProgressInterval = std::chrono::milliseconds(250);

std::string reply(std::string_view kind, Json body) {
  Json line;
  line[kind] = std::move(body);
  return line.dump(-1, ' ', false, Json::error_handler_t::replace) + '\n';
}

class Answer final : public Job {
 public:
  explicit Answer(std::string line) : line_(std::move(line)) {}

  std::optional<Instant> advance(std::string& lines) override {
    lines += line_;
    return std::nullopt;
  }

 private:
  std::string line_;
};

Started answer(Json result) { return std::make_unique<Answer>(reply("result", std::move(result))); }

// A job that reports its progress until it has an outcome.
class Task : public Job {
 public:
  explicit Task(const Context& context)
      : context_(context), next_report_(context.clock.now() + kProgressInterval) {}

  std::optional<Instant> advance(std::string& lines) final {
    if (const std::optional<Result<Json>> outcome = work()) {
      lines += *outcome ? reply("result", **outcome) : reply("error", outcome->error().what);
      return std::nullopt;
    }
    if (const Instant now = context_.clock.now(); now >= next_report_ || has_news()) {
      lines += reply("progress", progress());
      next_report_ = now + kProgressInterval;
    }
    return std::min(next_report_, wake());
  }

 protected:
  [[nodiscard]] const Context& context() const { return context_; }

  // Why `commit` is not becoming durable, if commits are failing.
  [[nodiscard]] std::optional<Result<Json>> obstacle_to(CommitId commit) const {
    const std::optional<Error>& error = context_.node.commit_error();
    if (context_.node.durable() >= commit || !error) return std::nullopt;
    return fail(*error);
  }

 private:
  virtual std::optional<Result<Json>> work() = 0;
  virtual Json progress() { return {}; }
  [[nodiscard]] virtual bool has_news() const { return false; }  // For a report at once.
  [[nodiscard]] virtual Instant wake() const { return Instant::max(); }

  Context context_;
  Instant next_report_;
};

class AnswerOnceDurable final : public Task {
 public:
  AnswerOnceDurable(const Context& context, Json result)
      : Task(context), result_(std::move(result)), commit_(context.node.flush()) {}

 private:
  std::optional<Result<Json>> work() override {
    if (context().node.durable() >= commit_) return Result<Json>(result_);
    return obstacle_to(commit_);
  }

  Json result_;
  CommitId commit_;
};

// Its progress and its result name the members that lag. Only a timeout leaves any in the result.
class SyncTask final : public Task {
 public:
  SyncTask(const Context& context, Instant deadline)
      : Task(context), point_(context.node.sync_point()), deadline_(deadline) {}

 private:
  std::optional<Result<Json>> work() override {
    if (auto error = obstacle_to(point_.commit)) return error;
    if (const Result<void> standing = context().node.check_standing(); !standing)
      return fail(standing.error());
    const bool waits = !context().node.lagging(point_).empty();
    if (waits && context().clock.now() < deadline_) return std::nullopt;
    return Result<Json>(progress());
  }

  Json progress() override {
    return {{"lagging", context().node.lagging(point_)}, {"status", describe_status(context())}};
  }

  [[nodiscard]] Instant wake() const override { return deadline_; }

  SyncPoint point_;
  Instant deadline_;
};

// Each report names the broken files that were found since the one before.
class VerifyTask final : public Task {
 public:
  explicit VerifyTask(const Context& context) : Task(context), verifier_(context.node) {}

 private:
  std::optional<Result<Json>> work() override {
    if (const Result<void> sliced = verifier_.advance(broken_); !sliced)
      return fail(sliced.error());
    if (verifier_.phase() != Verifier::Phase::done) return std::nullopt;
    return Result<Json>(progress());
  }

  Json progress() override {
    constexpr std::array kPhases{"chunks", "record", "repair", "files", "peers", "saving", "done"};
    const Verifier::Findings& found = verifier_.findings();
    Json json = {{"phase", kPhases.at(static_cast<std::size_t>(verifier_.phase()))},
                 {"chunks", found.chunks},
                 {"bytes", found.bytes},
                 {"stored_bytes", context().node.chunks().usage().stored_bytes},
                 {"damaged_chunks", found.damaged_chunks},
                 {"unread_chunks", found.unread_chunks},
                 {"missing_chunks", found.missing_chunks},
                 {"rows", found.rows},
                 {"record_matches", found.record_matches},
                 {"broken_files", found.broken_files}};
    Json& peers = json["peers"] = Json::array();
    for (const auto& [name, agrees] : found.peers) {
      peers.push_back({{"name", name}, {"agrees", or_null(agrees)}});
    }
    Json& broken = json["broken"] = Json::array();
    for (const Bytes& path : std::exchange(broken_, {})) add_path(broken.emplace_back(), path);
    return json;
  }

  [[nodiscard]] bool has_news() const override { return !broken_.empty(); }
  [[nodiscard]] Instant wake() const override { return verifier_.wake(); }

  Verifier verifier_;
  std::vector<Bytes> broken_;
};

class RemoveTask final : public Task {
 public:
  RemoveTask(const Context& context, const Remover& remover) : Task(context), remover_(remover) {}

 private:
  std::optional<Result<Json>> work() override {
    const Remover::Phase before = remover_.phase();
    if (const Result<void> advanced = remover_.advance(); !advanced) return fail(advanced.error());
    wake_ = remover_.phase() == before ? Instant::max() : Instant::min();
    if (!remover_.is_done()) return std::nullopt;
    return Result<Json>(progress());
  }

  Json progress() override {
    constexpr std::array kPhases{"looking", "delivering", "fetching",
                                 "saving",  "removed",    "spared"};
    return {{"phase", kPhases.at(static_cast<std::size_t>(remover_.phase()))},
            {"delivered", remover_.has_delivered()},
            {"missing_chunks", context().node.chunks().usage().missing_chunks}};
  }

  [[nodiscard]] Instant wake() const override { return wake_; }

  Remover remover_;
  Instant wake_;
};

Result<Duration> read_duration(const Json& milliseconds) {
  constexpr std::chrono::milliseconds kLongest = std::chrono::years(100);
  const std::chrono::milliseconds duration(
      milliseconds.is_number_unsigned() ? milliseconds.get<std::int64_t>() : -1);
  if (duration.count() >= 0 && duration <= kLongest) return duration;
  return fail(std::errc::invalid_argument, "a duration must lie between 0 and 100 years");
}

Started status(const Context& context, const Json& /*request*/) {
  return answer(describe_status(context));
}

Started invite(const Context& context, const Json& request) {
  const Result<Duration> lifetime = read_duration(request.at("expires_ms"));
  PATCHFS_TRY(lifetime);
  const Result<Token> token = request.value("recovery", false)
                                  ? context.node.invite_for_recovery()
                                  : context.node.invite(*lifetime, request.value("keyless", false));
  PATCHFS_TRY(token);
  return std::make_unique<AnswerOnceDurable>(context, to_text(*token));
}

Started remove(const Context& context, const Json& request) {
  const Result<NodeId> member = context.node.find_member(request.at("node").get<std::string>());
  PATCHFS_TRY(member);
  const bool force = request.at("force");
  const Result<Remover> remover = Remover::begin(
      context.node, *member, force ? Remover::Manner::forced : Remover::Manner::careful);
  PATCHFS_TRY(remover);
  return std::make_unique<RemoveTask>(context, *remover);
}

Started dial(const Context& context, const Json& request) {
  const Result<NodeId> member = context.node.find_member(request.at("node").get<std::string>());
  PATCHFS_TRY(member);
  const Result<Address> address = parse_address(request.at("address").get<std::string>());
  PATCHFS_TRY(address);
  if (*member == context.node.self().id()) {
    return fail(std::errc::invalid_argument,
                "that is this node\nTo move it, edit its settings.toml and restart patchfsd.");
  }
  context.node.redirect(*member, address->text());
  return std::make_unique<AnswerOnceDurable>(context, Json());
}

Started sync(const Context& context, const Json& request) {
  if (!request.contains("timeout_ms")) return std::make_unique<SyncTask>(context, Instant::max());
  const Result<Duration> timeout = read_duration(request.at("timeout_ms"));
  PATCHFS_TRY(timeout);
  return std::make_unique<SyncTask>(context, context.clock.now() + *timeout);
}

Started conflicts(const Context& context, const Json& /*request*/) {
  PATCHFS_TRY(context.node.check_key("read names"));
  Json list = Json::array();
  for (const Conflict& each : context.node.volume().conflicts()) {
    Json& conflict = list.emplace_back();
    conflict["copy"] = describe_version(each.copy, each.copy_site, each.copy_time);
    conflict["winner"] = each.winner_site.empty()
                             ? Json()
                             : describe_version(each.winner, each.winner_site, each.winner_time);
  }
  return answer(std::move(list));
}

Started verify(const Context& context, const Json& /*request*/) {
  return std::make_unique<VerifyTask>(context);
}

Started get(const Context& context, const Json& /*request*/) {
  Json values;
  for (const auto& [key, value] : list_settings(context.node.status(), context.settings)) {
    values[key] = value;
  }
  return answer(std::move(values));
}

Started set(const Context& context, const Json& request) {
  const Result<Settings> change =
      parse_setting(request.at("key").get<std::string>(), request.at("value").get<std::string>());
  PATCHFS_TRY(change);
  PATCHFS_TRY(context.node.check_key("change the volume's settings"));
  context.node.set(*change);
  return std::make_unique<AnswerOnceDurable>(context, Json());
}

struct Command {
  std::string_view name;
  Started (*start)(const Context&, const Json&);
  bool needs_volume = true;
};

constexpr std::array kCommands{
    Command{"status", status, false}, Command{"invite", invite}, Command{"sync", sync},
    Command{"conflicts", conflicts},  Command{"get", get},       Command{"set", set},
    Command{"verify", verify},        Command{"remove", remove}, Command{"dial", dial, false},
};

Started dispatch(const Context& context, const Json& request) {
  constexpr std::string_view kRemedy =
      "Use the sitectl that came with this patchfsd, or restart the daemon after an upgrade.";
  if (request.at("version") != kControlVersion) {
    return fail(std::errc::not_supported,
                "the daemon speaks only version {} of the control protocol\n{}", kControlVersion,
                kRemedy);
  }
  const auto name = request.at("command").get<std::string>();
  const auto* command = std::ranges::find(kCommands, name, &Command::name);
  if (command == kCommands.end()) {
    return fail(std::errc::not_supported, "the daemon has no command \"{}\"\n{}", printable(name),
                kRemedy);
  }
  if (command->needs_volume && !context.node.is_ready()) {
    return fail(std::errc::resource_unavailable_try_again,
                "this node is still copying the volume from its sponsor\n"
                "Try again when `sitectl status {}` no longer says so.",
                printable_path(context.directory));
  }
  return command->start(context, request);
}

}  // namespace

std::unique_ptr<Job> Requests::start(std::string_view request) {
  try {
    Started job = dispatch(context_, Json::parse(request));
    return job ? *std::move(job) : refuse(job.error().what);
  } catch (const Json::exception& error) {
    return refuse("the request is malformed: " + printable(error.what()));
  }
}

std::unique_ptr<Job> Requests::refuse(std::string why) {
  return std::make_unique<Answer>(reply("error", std::move(why)));
}

}  // namespace patchfs
