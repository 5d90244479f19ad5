#include "daemon/requests.h"

#include <nlohmann/json.hpp>

#include <array>

#include "core/address.h"
#include "core/files.h"
#include "core/units.h"
#include "daemon/descriptions.h"
#include "daemon/handlers.h"
#include "daemon/tasks.h"

namespace patchfs {
namespace {

using Json = nlohmann::json;
using Context = Requests::Context;
using handlers::bytes_in;
using handlers::Started;

Result<Duration> read_duration(const Json& milliseconds) {
  constexpr std::chrono::milliseconds kLongest = std::chrono::years(100);
  const std::chrono::milliseconds duration(
      milliseconds.is_number_unsigned() ? milliseconds.get<std::int64_t>() : -1);
  if (duration.count() >= 0 && duration <= kLongest) return duration;
  return fail(std::errc::invalid_argument, "a duration must lie between 0 and 100 years");
}

Started status(const Context& context, const Json& /*request*/) {
  return tasks::answer(describe_status(context));
}

Started invite(const Context& context, const Json& request) {
  const Result<Duration> lifetime = read_duration(request.at("expires_ms"));
  PATCHFS_TRY(lifetime);
  const Role role = request.value("cache", false)     ? Role::cache
                    : request.value("keyless", false) ? Role::keyless
                                                      : Role::server;
  const Result<Token> token = request.value("recovery", false)
                                  ? context.node.invite_for_recovery()
                                  : context.node.invite(*lifetime, role);
  PATCHFS_TRY(token);
  return tasks::answer_once_durable(context, to_text(*token));
}

Started remove(const Context& context, const Json& request) {
  const Result<NodeId> member = context.node.find_member(request.at("node").get<std::string>());
  PATCHFS_TRY(member);
  const bool force = request.at("force");
  const Result<Remover> remover = Remover::begin(
      context.node, *member, force ? Remover::Manner::forced : Remover::Manner::careful);
  PATCHFS_TRY(remover);
  return tasks::remove(context, *remover);
}

Started dial(const Context& context, const Json& request) {
  const Result<NodeId> member = context.node.find_member(request.at("node").get<std::string>());
  PATCHFS_TRY(member);
  const Result<Address> address = parse_address(request.at("address").get<std::string>());
  PATCHFS_TRY(address);
  if (*member == context.node.self().id()) {
    return fail(std::errc::invalid_argument,
                "that is this node\nTo move it, set its listen or advertise.");
  }
  context.node.redirect(*member, address->text());
  return tasks::answer_once_durable(context, Json());
}

Started sync(const Context& context, const Json& request) {
  const Node::Whom whom = request.value("all", false) ? Node::Whom::members : Node::Whom::servers;
  if (!request.contains("timeout_ms")) return tasks::sync(context, whom, Instant::max());
  const Result<Duration> timeout = read_duration(request.at("timeout_ms"));
  PATCHFS_TRY(timeout);
  return tasks::sync(context, whom, context.clock.now() + *timeout);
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
  return tasks::answer(std::move(list));
}

Started verify(const Context& context, const Json& /*request*/) { return tasks::verify(context); }

template <Pinner::Term kTerm>
Started pin(const Context& context, const Json& request) {
  Result<Pinner> pinner = Pinner::begin(context.node, bytes_in(request), kTerm);
  PATCHFS_TRY(pinner);
  return tasks::pin(context, *std::move(pinner));
}

Started unpin(const Context& context, const Json& request) {
  const Result<std::size_t> pins = Pinner::unpin(context.node, bytes_in(request));
  PATCHFS_TRY(pins);
  return tasks::answer_once_durable(context, *pins);
}

struct Command {
  std::string_view name;
  handlers::Handler* start;
  bool needs_volume = true;
};

constexpr std::array kCommands{
    Command{"status", status, false},
    Command{"invite", invite},
    Command{"sync", sync},
    Command{"conflicts", conflicts},
    Command{"get", handlers::get},
    Command{"set", handlers::set},
    Command{"usage", handlers::usage},
    Command{"watch", handlers::watch},
    Command{"verify", verify},
    Command{"remove", remove},
    Command{"dial", dial, false},
    Command{"pin", pin<Pinner::Term::for_good>},
    Command{"prefetch", pin<Pinner::Term::once>},
    Command{"unpin", unpin},
    Command{"create snapshot", handlers::create_snapshot},
    Command{"delete snapshot", handlers::delete_snapshot},
    Command{"list snapshots", handlers::list_snapshots},
    Command{"log", handlers::log},
    Command{"restore", handlers::restore},
    Command{"locks", handlers::locks},
    Command{"unlock", handlers::unlock},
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

tasks::Task Requests::start(std::string_view request) {
  try {
    Started job = dispatch(context_, Json::parse(request));
    return job ? *std::move(job) : refuse(job.error().what);
  } catch (const Json::exception& error) {
    return refuse("the request is malformed: " + printable(error.what()));
  }
}

tasks::Task Requests::refuse(std::string why) { return tasks::refuse(std::move(why)); }

}  // namespace patchfs
