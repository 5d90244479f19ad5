#include "daemon/serve.h"

#include <systemd/sd-daemon.h>

#include "core/files.h"
#include "core/units.h"
#include "daemon/event_log.h"
#include "daemon/legacy.h"
#include "daemon/readmission.h"
#include "daemon/runtime.h"
#include "daemon/stop_signals.h"

namespace patchfs {
namespace {

namespace fs = std::filesystem;

enum class End : std::uint8_t { stop, rejoin };

Result<End> run(Runtime& runtime, const StateDirectory& directory,
                const std::optional<fs::path>& mount_point, Shield shield,
                Readmission& readmission) {
  Node& node = runtime.node();
  EventLog log;
  const auto should_stop = [&] {
    log.observe(node, runtime.clock().now());
    return runtime.should_stop();
  };

  PATCHFS_TRY(runtime.run_until([&] { return node.is_ready() || should_stop(); }));
  if (runtime.should_stop()) return End::stop;
  PATCHFS_TRY(directory.end_join());
  const NodeSettings& settings = runtime.settings();
  node.advertise(settings.address());
  if (mount_point) PATCHFS_TRY(runtime.mount(*mount_point));
  shield.lift();

  EventLog::info(
      fmt::format("node {} is running: {}, {}", printable(node.self().name),
                  settings.listen.empty() ? "dialling out only" : "listening on " + settings.listen,
                  mount_point ? "mounted on " + printable_path(*mount_point) : "not mounted"));
  sd_notify(0, "READY=1");
  Legacy legacy(directory, node);
  PATCHFS_TRY(runtime.run_until([&] {
    legacy.let_go_once_delivered();
    return should_stop() || readmission.is_due(node, runtime.clock().now());
  }));
  if (runtime.should_stop()) {
    sd_notify(0, "STOPPING=1");
    EventLog::info("stopping");
    return End::stop;
  }
  runtime.leave_mounted();
  return End::rejoin;
}

Result<End> open_and_run(const fs::path& path, std::optional<fs::path> mount_point,
                         const Descriptor& stop_signals, Readmission& readmission) {
  const Result<StateDirectory> directory = StateDirectory::open(path);
  PATCHFS_TRY(directory);
  PATCHFS_TRY(directory->check_rejoined());
  // It detaches a stale mount, so it comes first; but the other check has the more exact message.
  Result<Shield> prepared = mount_point ? Mount::prepare(*mount_point) : Shield();
  if (mount_point) {
    if (is_present(*mount_point)) PATCHFS_TRY(directory->check_apart_from(*mount_point));
    PATCHFS_TRY(prepared);
    mount_point = fs::canonical(*mount_point);
  }
  const Result<std::unique_ptr<Runtime>> runtime = Runtime::open(*directory, stop_signals);
  PATCHFS_TRY(runtime);
  if (mount_point) PATCHFS_TRY((*runtime)->node().check_key("mount the volume"));
  Result<End> ran = run(**runtime, *directory, mount_point, *std::move(prepared), readmission);
  PATCHFS_TRY((*runtime)->stop());
  return ran;
}

Result<void> run_until_stopped(const fs::path& path, const std::optional<fs::path>& mount_point) {
  const Result<Descriptor> stop_signals = catch_stop_signals();
  PATCHFS_TRY(stop_signals);
  Readmission readmission(path, *stop_signals);
  while (readmission.finish_if_begun()) {
    const Result<End> end = open_and_run(path, mount_point, *stop_signals, readmission);
    if (end != End::rejoin) return end.map([](End /*stop*/) {});
    if (!readmission.attempt()) break;
  }
  if (mount_point) std::ignore = Mount::prepare(*mount_point);  // It detaches the dead mount.
  return {};
}

}  // namespace

Result<void> serve(const fs::path& directory, const std::optional<fs::path>& mount_point) {
  try {
    EventLog::open();
    return run_until_stopped(directory, mount_point);
  } catch (const StoreDamaged& damage) {
    return fail(explain(damage, directory));
  }
}

}  // namespace patchfs
