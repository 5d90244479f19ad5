// The nodes of one volume in one process, on a virtual clock, network and disks.
//
//   Cluster cluster(seed);
//   Host& oslo = cluster.add("oslo");
//   Host& lima = cluster.add("lima");
//   cluster.partition({{&oslo}, {&lima}});
//   REQUIRE(oslo.kernel().write_file("plan.txt", "ship in May"));
//   cluster.heal();
//   cluster.sync();
//   CHECK(lima.kernel().read_file("plan.txt") == "ship in May");
#pragma once

#include <deque>
#include <string>
#include <vector>

#include "node/salvage.h"
#include "sim/host.h"

namespace patchfs::sim {

// They show the same patches, and have nothing queued, kept or left to collect.
bool are_quiet(const std::vector<Host*>& hosts, bool are_whole);

// The same seed and calls give the same run. Nodes step, commit and talk only while time runs, so
// a long series of calls should let some pass. What waits in vain throws a Violation.
class Cluster {
 public:
  // Seeds libsodium too, so use one cluster at a time.
  explicit Cluster(std::uint64_t seed);

  // The first host founds the volume. Each later one joins through it. Returns when all are ready.
  Host& add(HostOptions options);
  Host& add(std::string name) { return add(HostOptions{.name = std::move(name)}); }

  // The same in two steps, and without waiting.
  Host& add_blank(HostOptions options);
  void invite(Host& sponsor, Host& newcomer, std::optional<NodeId> replaces = {});

  // The halves of a rejoin. The first shuts `old` down, and returns the host in its place. The
  // second requires that no one has used that host's kernel.
  Host& replace(Host& old, Host& sponsor, const std::optional<Token>& token = {});
  Salvage::Findings salvage(Host& old, Host& host);

  std::deque<Host>& hosts() { return hosts_; }
  Timeline& timeline() { return world_.timeline; }
  Network& network() { return world_.network; }
  void observe(Observer* observer) { world_.observer = observer; }

  // Only the hosts of one side reach each other. One that is on no side reaches none.
  void partition(const std::vector<std::vector<Host*>>& sides);
  void heal();

  void run_for(Duration span) { world_.timeline.run_for(span); }
  // `what` is the state that is waited for, as in "oslo is ready".
  void run_until(std::string_view what, absl::FunctionRef<bool()> done);
  void set_patience(Duration patience) { patience_ = patience; }

  // Until these hosts, or else all members, show all that any of them has written.
  void sync(const std::vector<Host*>& hosts);
  void sync() { sync(members()); }
  // Until nothing is left to do: no patch is queued or kept, no chunk is missing, no twin copy is
  // left to remove, the dead are collected, and so is history if the volume keeps none.
  void settle();

  std::vector<Host*> members();

 private:
  [[nodiscard]] std::string describe_hosts() const;

  World world_;
  std::deque<Host> hosts_;
  Duration patience_ = std::chrono::minutes(2);
};

}  // namespace patchfs::sim
