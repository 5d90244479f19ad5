// One simulated machine. It does for a Node what the daemon does, in virtual time.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "node/node.h"
#include "node/pinner.h"
#include "node/remover.h"
#include "sim/disk.h"
#include "sim/kernel.h"
#include "sim/network.h"

namespace patchfs::sim {

class Host;

// Must not call the node back from `issued`.
class Observer {
 public:
  virtual ~Observer() = default;
  virtual void issued(Host& /*host*/, const Patch& /*patch*/) {}
  virtual void stepped(Host& /*host*/) {}
  virtual void restarted(Host& /*host*/) {}  // Before the first step after a crash.
};

// What all machines share.
struct World {
  explicit World(std::uint64_t seed) : random(seed), network(timeline, random) {}

  Random random;
  Timeline timeline;
  Network network;
  Observer* observer = nullptr;
};

struct HostOptions {
  std::string name;
  std::string site;  // If not as its name.
  bool listens = true;
  bool keyless = false;
  std::optional<std::uint64_t> cache_bytes;  // Makes it a cache.
  Tuning tuning;
  Duration commit_time = std::chrono::milliseconds(4);    // At most; each is drawn anew.
  Duration withdraw_time = std::chrono::milliseconds(1);  // Likewise.

  [[nodiscard]] Role role() const {
    return cache_bytes ? Role::cache : keyless ? Role::keyless : Role::server;
  }
};

enum class Crash : std::uint8_t { kill, power_loss };

class Host final : public Endpoint, public Clock {
 public:
  Host(World& world, std::size_t index, HostOptions options);

  // A new host begins with one of these three. It knocks until it is answered, or gives up.
  void found();
  void knock_with(const Token& token, std::optional<NodeId> replaces = {},
                  std::optional<NodeId> founder = {});
  void start_as_copy(const Host& original, const Disk& backup);  // No observer sees such a host.
  void stop_knocking();
  [[nodiscard]] const std::string& refusal() const { return refusal_; }  // Of its last knock.

  // Requires: is_ready(). It goes on by itself, until it ends or the host crashes.
  Result<void> remove(NodeId member, Remover::Manner manner);
  [[nodiscard]] bool is_removing() const { return remover_.has_value(); }
  [[nodiscard]] const Result<Remover::Phase>& removal() const { return removal_; }  // The last.

  // Lets time pass until it has ended. Requires: is_ready(), and nothing crashes it meanwhile.
  Result<void> pin(Path path, Pinner::Term term = Pinner::Term::for_good);

  // Stops for good. Its node can still be read, as a rejoin reads a former state.
  void shut_down();
  Node& former();

  // From now on a read waits this long for its bytes, as on a real mount.
  void set_read_patience(Duration patience) { read_patience_ = patience; }

  // Stops at once, in the middle of a commit if one is out. Requires: is_up().
  void crash(Crash how);
  void restart();

  [[nodiscard]] std::size_t index() const { return index_; }
  [[nodiscard]] const std::string& name() const { return options_.name; }
  [[nodiscard]] NodeId id() const { return identity_.id(); }
  [[nodiscard]] HostOptions& options() { return options_; }  // Tuning is read at each start.
  [[nodiscard]] bool is_knocking() const { return knocking_as_.has_value(); }
  [[nodiscard]] bool is_member() const { return is_admitted_ && !is_copy_ && !is_shut_down_; }
  [[nodiscard]] bool is_copy() const { return is_copy_; }
  [[nodiscard]] bool is_shut_down() const { return is_shut_down_; }
  [[nodiscard]] bool is_up() const { return node_ != nullptr; }
  [[nodiscard]] bool is_ready() const { return is_ready_; }
  [[nodiscard]] bool is_mounted() const { return kernel_.has_value(); }
  [[nodiscard]] bool is_committing() const { return committing_; }
  [[nodiscard]] std::uint64_t crashes() const { return crashes_; }

  // Requires: is_up(). The node steps as soon as time runs again.
  Node& node();
  [[nodiscard]] const Node& inspect() const { return *node_; }
  // Requires: is_mounted(). A crash ends it, with all that it holds open.
  Kernel& kernel() { return kernel_.value(); }
  Disk& disk() { return disk_; }
  [[nodiscard]] const Identity& identity() const { return identity_; }

  void step();  // Now, without waiting for time to run.

  // Lets time pass until all that was written is durable, or a commit has failed.
  Result<void> fsync();

  [[nodiscard]] Instant now() const override { return world_.timeline.now(); }
  [[nodiscard]] Time wall() const override;
  void set_wall(Time time, bool runs = true);

  struct Counts {
    std::uint64_t commits = 0;
    std::uint64_t failed_commits = 0;
    std::uint64_t cut_commits = 0;  // By a crash between their steps.
    std::uint64_t withdrawals = 0;
  };
  [[nodiscard]] const Counts& counts() const { return counts_; }

  [[nodiscard]] const PublicKey& transport_key() const override;
  [[nodiscard]] const std::vector<Contact>& contacts() const override { return contacts_; }
  void deliver(const Frame& frame) override;

 private:
  [[nodiscard]] Member member() const;
  void knock_again();
  void give_up();
  [[nodiscard]] Observer* observer() const { return is_copy_ ? nullptr : world_.observer; }
  std::unique_ptr<Node> open();
  void start();
  void advance_removal();
  void step_at(Instant when);
  void start_commit(const Commit& commit);
  void start_withdrawal(Stale stale);
  // Unless the host crashes first.
  void within(Duration longest, std::function<void()> action);

  World& world_;
  std::size_t index_;
  HostOptions options_;
  Identity identity_;
  Disk disk_;
  std::optional<PublicKey> knocking_as_;
  Bytes knock_;
  Instant knocks_end_;
  std::string refusal_;
  std::optional<Welcome> welcome_;
  bool is_admitted_ = false;
  bool is_copy_ = false;
  bool is_shut_down_ = false;
  std::optional<VolumeKey> key_;

  Time wall_{1'893'456'000};  // The start of 2030.
  std::optional<Instant> wall_runs_since_;

  std::uint64_t crashes_ = 0;
  std::unique_ptr<Node> node_;
  std::unique_ptr<Node> former_;
  bool is_ready_ = false;
  std::optional<Kernel> kernel_;
  std::optional<Remover> remover_;
  Result<Remover::Phase> removal_;
  std::vector<Contact> contacts_;
  Instant next_step_ = Instant::max();
  bool committing_ = false;
  std::optional<Commit> commit_;  // Handed out, and not yet run.
  Duration read_patience_{};
  Counts counts_;
};

}  // namespace patchfs::sim
