// Which way logs take, and whom nodes dial.
#include "sim/scale.h"
#include "tests/sim/sites.h"

namespace patchfs::sim {
namespace {

using namespace std::chrono_literals;

// Six sites write, and kyiv has three servers.
struct SharedSite {
  SharedSite() {
    for (const char* name : {"oslo", "lima", "pune", "rome", "baku", "suva"})
      writers.push_back(&cluster.add(name));
    for (const char* name : {"k1", "k2", "k3"})
      servers.push_back(&cluster.add(HostOptions{.name = name, .site = "kyiv"}));
    cluster.settle();
    cluster.run_for(5s);
  }

  void write_everywhere() {
    for (Host* writer : writers) {
      Bytes bytes(kFileBytes, '\0');
      random.fill(bytes.data(), bytes.size());
      REQUIRE(writer->kernel().write_file(writer->name(), bytes));
    }
  }

  // Since the last call, for each server.
  std::vector<std::uint64_t> take_wan_bytes() {
    std::vector<std::uint64_t> bytes;
    for (const Host* server : servers) {
      std::uint64_t& sum = bytes.emplace_back();
      for (const Host* writer : writers)
        sum += std::exchange(cluster.network().route(*writer, *server).carried_bytes, 0);
    }
    return bytes;
  }

  void check_each_crossed_once() {
    const std::vector<std::uint64_t> bytes = take_wan_bytes();
    CHECK((bytes[0] + bytes[1] + bytes[2]) / kFileBytes == writers.size());
    CHECK(std::ranges::max(bytes) / kFileBytes < writers.size());
  }

  static constexpr std::size_t kFileBytes = kMiB;
  Random random{1};
  Cluster cluster{1};
  std::vector<Host*> writers;
  std::vector<Host*> servers;
};

TEST_CASE_METHOD(SharedSite, "a log crosses to a site once, and no server takes them all") {
  const bool is_cut_first = GENERATE(false, true);
  if (is_cut_first) cluster.partition({writers, servers});
  cluster.run_for(10s);
  take_wan_bytes();
  write_everywhere();
  cluster.run_for(1s);
  cluster.heal();
  cluster.sync();
  check_each_crossed_once();
}

TEST_CASE_METHOD(SharedSite,
                 "the others take over a dead server's share, and it catches up nearby") {
  Host& dead = *servers[GENERATE(0, 1, 2)];
  dead.crash(Crash::kill);
  take_wan_bytes();
  write_everywhere();
  cluster.run_for(5s);
  for (Host* server : servers) {
    if (server != &dead) CHECK(server->kernel().list_tree().value().size() == writers.size());
  }
  dead.restart();
  cluster.sync();
  const std::vector<std::uint64_t> bytes = take_wan_bytes();
  CHECK((bytes[0] + bytes[1] + bytes[2]) / kFileBytes == writers.size());
}

TEST_CASE_METHOD(ThreeSites,
                 "sites that are never up together converge and retire through a third") {
  for (int turn = 0; turn < 12; ++turn) {
    Host& present = turn % 2 == 0 ? lima : pune;
    cluster.partition({{&oslo, &present}});
    if (turn < 2) write(present, present.name(), "x");
    cluster.run_for(8s);
  }
  CHECK(tree_at(lima) == "lima \"x\"\npune \"x\"\n");
  CHECK(tree_at(pune) == tree_at(lima));
  CHECK(lima.inspect().status().queue_patches == 0);
}

TEST_CASE_METHOD(ThreeSites,
                 "status says through whom a member is reached, and sync who is missing") {
  Host& kyiv = cluster.add("kyiv");
  cluster.settle();
  kyiv.crash(Crash::kill);
  cluster.network().block(lima, pune);
  cluster.network().block(pune, lima);
  cluster.run_for(10s);
  write(lima, "f", "1");
  const SyncPoint point = lima.node().sync_point();
  cluster.run_for(2s);
  const std::vector<PeerStatus> peers = lima.inspect().status().peers;
  CHECK(peers.at(0).via.empty());
  CHECK(peers.at(2).via == "oslo");
  CHECK(lima.inspect().lagging(point) == std::vector<std::string>{"kyiv"});
}

TEST_CASE_METHOD(ThreeSites, "a member that has just fallen silent is not reached through itself") {
  // Routes are chosen only so often, and steady writes keep them from being due.
  const auto write_a_little = [&] {
    for (Host* host : {&oslo, &pune}) REQUIRE(host->kernel().write_file(host->name(), "1"));
    cluster.run_for(3ms);
  };
  for (int left = 30; left > 0; --left) write_a_little();
  lima.crash(Crash::kill);
  while (oslo.inspect().status().peers.at(0).connected) write_a_little();
  CHECK(oslo.inspect().status().peers.at(0).via != "lima");
}

TEST_CASE(
    "in a large volume a node dials few, and twice the nodes cost it nothing like four times the "
    "traffic") {
  const Scale small = run_scale(20, 1);
  const Scale large = run_scale(40, 1);
  CHECK(large.most_dials <= SyncTuning().max_dials + 2);
  CHECK(large.work_bytes <= small.work_bytes * 5 / 2);
  CHECK(large.idle_bytes <= small.idle_bytes * 5 / 2);
}

}  // namespace
}  // namespace patchfs::sim
