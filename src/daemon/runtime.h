// Runs a node in the real world.
#pragma once

#include <absl/functional/function_ref.h>

#include <filesystem>
#include <memory>
#include <optional>

#include "daemon/committer.h"
#include "daemon/control_server.h"
#include "daemon/damage.h"
#include "daemon/metrics.h"
#include "daemon/poller.h"
#include "daemon/requests.h"
#include "daemon/state_directory.h"
#include "daemon/stored_node.h"
#include "daemon/vigil.h"
#include "mount/mount.h"
#include "net/transport.h"

namespace patchfs {

// The calling thread runs the node, its transport, its mount and its control socket. Another runs
// its commits. Any call may throw StoreDamaged. Destroying it unmounts, and flushes nothing.
class Runtime {
 public:
  // Both sockets listen on return. `stop_signals` is from catch_stop_signals.
  // Requires: both outlive the runtime.
  static Result<std::unique_ptr<Runtime>> open(const StateDirectory& directory,
                                               const Descriptor& stop_signals);

  [[nodiscard]] Node& node() { return stored_->node(); }
  [[nodiscard]] const Clock& clock() const { return stored_->clock(); }
  [[nodiscard]] const NodeSettings& settings() const { return settings_; }

  // Asks `done` after each step, and at least once a second.
  Result<void> run_until(absl::FunctionRef<bool()> done);
  // The same with a `work` that may change the node, and is called again without delay.
  Result<void> work_until(absl::FunctionRef<bool()> work);

  // A stop signal has come, or the volume was unmounted from outside.
  [[nodiscard]] bool should_stop() const { return should_stop_; }

  // Requires: the node is ready, and Mount::prepare has passed.
  Result<void> mount(const std::filesystem::path& path);

  void leave_mounted() {
    if (mount_) mount_->leave_mounted();
  }  // As in Mount.
  // Unmounts, then makes all that was written durable.
  Result<void> stop();

 private:
  Runtime(const StateDirectory& directory, int stop_signals, std::unique_ptr<StoredNode> stored,
          Poller poller);

  Result<void> start(const NodeSettings& settings);
  // In runtime_settings.cpp.
  Result<void> apply(const NodeSettings& settings);
  Result<void> listen(const std::string& address);
  Result<void> serve_metrics(const std::string& address);
  void time_calls();

  void step();
  std::span<const epoll_event> serve_or_wait(Instant deadline, Instant now);
  bool serve_next_call(Instant deadline);
  bool serve_mount();
  Result<void> handle(int fd);
  void receive_frames();
  void drop_mount();

  const StateDirectory& directory_;
  int stop_signals_;
  NodeSettings settings_;
  std::optional<std::filesystem::path> mount_point_;
  CrashAsDamage crash_guard_;
  Poller poller_;
  std::unique_ptr<StoredNode> stored_;
  Requests::Context context_;
  Requests requests_{context_};
  LocalIds ids_;
  std::vector<Contact> contacts_;
  // These use the node, so they are destroyed before it.
  std::unique_ptr<Committer> committer_;
  std::unique_ptr<Transport> transport_;
  std::unique_ptr<ControlServer> control_;
  std::unique_ptr<Metrics> metrics_;
  std::unique_ptr<Mount> mount_;

  Instant wake_;  // For all but the transport.
  Instant transport_wake_;
  Vigil vigil_;

  bool takes_requests_ = false;
  bool should_stop_ = false;
  std::optional<Error> commit_failure_;  // The latest.
};

}  // namespace patchfs
