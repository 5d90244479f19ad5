#include "tests/chunks/rig.h"
#include "tests/sim/sites.h"

namespace patchfs::sim {
namespace {

using namespace std::chrono_literals;
using Catch::Contains;

constexpr std::size_t kSize = 1 * kMiB;
constexpr std::size_t kFile = kSize / 16;

// Two servers, and a cache that holds about a dozen of these files.
struct Branch {
  Branch() {
    REQUIRE(oslo.kernel().make_directory("d"));
    cluster.settle();
  }

  static Bytes bytes_of(Path path, std::size_t length = kFile) {
    return noise(checksum(path), length);
  }
  // In a directory of their own, so that reading one fetches no other.
  void serve(const std::string& name, std::size_t length = kFile) {
    REQUIRE(oslo.kernel().make_directory(name));
    REQUIRE(oslo.kernel().write_file(name + "/f", bytes_of(name, length)));
    cluster.sync();
  }
  bool reads(Path path, ByteView bytes) {
    laptop.set_read_patience(10s);
    const bool is_right = laptop.kernel().read_file(path) == bytes;
    laptop.set_read_patience({});
    return is_right;
  }
  bool holds(Path path) { return laptop.kernel().read_file(path).has_value(); }
  // Reads three times the cache's size, once.
  void scan() {
    for (int left = 48; left > 0; --left) {
      const std::string name = fmt::format("scan{}", ++scanned);
      serve(name);
      cluster.run_for(2s);
      REQUIRE(reads(name + "/f", bytes_of(name)));
      CHECK(laptop.disk().peak_segment_bytes() <= kSize * 11 / 10);
    }
  }
  // Until it is refused. Returns how many it wrote.
  std::size_t write_files(std::size_t count) {
    for (std::size_t done = 0; done < count; ++done) {
      cluster.run_until("the cache has room, or none",
                        [&] { return !laptop.inspect().awaits_room(); });
      const std::string name = fmt::format("d/{}", done);
      if (!laptop.kernel().write_file(name, bytes_of(name))) return done;
      cluster.run_for(10ms);
    }
    return count;
  }
  void go_offline() {
    cluster.partition({{&oslo, &lima}});
    cluster.run_for(6s);
  }
  void lapse() {
    go_offline();
    oslo.node().set({.max_absence_seconds = 60});
    cluster.run_for(70s);
    REQUIRE(oslo.inspect().status().removed.size() == 1);
  }
  [[nodiscard]] CacheStatus status() const { return laptop.inspect().status().cache.value(); }

  Cluster cluster{1};
  Host& oslo = cluster.add("oslo");
  Host& lima = cluster.add("lima");
  // It keeps little in memory, so that what it reads is what it holds.
  Host& laptop = cluster.add(HostOptions{.name = "laptop",
                                         .listens = false,
                                         .cache_bytes = kSize,
                                         .tuning = {.chunks = {.cache_bytes = 2 * kFile}}});
  int scanned = 0;
};

TEST_CASE_METHOD(Branch, "a cache gets bytes only when they are read, and keeps them") {
  serve("a");
  cluster.settle();
  CHECK(status().used_bytes == 0);
  CHECK(reads("a/f", bytes_of("a")));
  REQUIRE(laptop.fsync());
  go_offline();
  laptop.crash(Crash::power_loss);
  laptop.restart();
  cluster.run_for(1s);
  CHECK(holds("a/f"));
}

TEST_CASE_METHOD(Branch, "a scan evicts what was read once, and neither the hot nor the pinned") {
  for (const char* name : {"cold", "hot", "pinned"}) serve(name);
  REQUIRE(laptop.pin("pinned"));
  for (const std::string name : {"cold", "hot", "hot"}) REQUIRE(reads(name + "/f", bytes_of(name)));
  scan();
  CHECK(holds("hot/f"));
  CHECK(holds("pinned/f"));
  CHECK_FALSE(holds("cold/f"));
}

TEST_CASE_METHOD(Branch, "a cache stays within its size while its disk is slower than its link") {
  Host& slow = cluster.add(HostOptions{.name = "slow", .cache_bytes = kSize, .commit_time = 2s});
  slow.set_read_patience(10s);
  for (int count = 0; count < 96; ++count) serve(std::to_string(count));
  cluster.settle();
  for (int count = 0; count < 96; ++count) {
    const std::string name = std::to_string(count);
    REQUIRE(slow.kernel().read_file(name + "/f") == bytes_of(name));
    cluster.run_for(100ms);
  }
  cluster.settle();
  CHECK(slow.disk().segment_bytes() > kSize / 2);
  CHECK(slow.disk().peak_segment_bytes() <= kSize * 11 / 10);
}

TEST_CASE_METHOD(Branch, "a pin waits for the room that a slow disk is making") {
  Host& slow = cluster.add(HostOptions{.name = "slow", .cache_bytes = kSize, .commit_time = 20s});
  slow.set_read_patience(10s);
  serve("old", kSize);
  serve("new");
  cluster.settle();
  REQUIRE(slow.kernel().read_file("old/f"));
  CHECK(slow.pin("new"));
}

TEST_CASE_METHOD(Branch, "a pin follows renames and saves, and ends with unpin") {
  serve("a");
  REQUIRE(laptop.pin("a/f"));
  REQUIRE(oslo.kernel().rename("a/f", "a/g"));
  cluster.settle();
  REQUIRE(oslo.kernel().write_file("d/new", bytes_of("saved")));
  REQUIRE(oslo.kernel().rename("d/new", "a/g"));
  cluster.settle();
  CHECK(laptop.inspect().pinned_paths() == std::vector<Bytes>{"a/g"});
  scan();
  CHECK(laptop.kernel().read_file("a/g") == bytes_of("saved"));

  CHECK(Pinner::unpin(laptop.node(), "a") == 1U);
  cluster.run_for(1s);
  CHECK(status().pinned_bytes == 0);
}

TEST_CASE_METHOD(Branch, "a pinned file is whole at every moment") {
  REQUIRE(laptop.pin("d"));
  for (int round = 0; round < 3; ++round) {
    const Bytes bytes = bytes_of(std::to_string(round));
    REQUIRE(oslo.kernel().write_file("d/f", bytes));
    cluster.run_until("the change shows", [&] {
      if (!laptop.kernel().find("d/f")) return false;
      return laptop.kernel().read_file("d/f").value() == bytes;
    });
  }
}

TEST_CASE_METHOD(
    Branch, "a pin that cannot fit is refused, and one that outgrows the cache stalls nothing") {
  serve("large", 2 * kSize);
  CHECK_THAT(laptop.pin("large").error().what, Contains("needs 2 MiB") && Contains("1 MiB"));
  REQUIRE(laptop.pin("d"));
  REQUIRE(oslo.kernel().rename("large", "d/large"));
  REQUIRE(oslo.kernel().write_file("d/more", bytes_of("more", kSize)));
  cluster.settle();
  cluster.run_for(5s);
  CHECK(status().used_bytes <= kSize);
  CHECK(status().pinned_here_bytes > kSize / 2);
  laptop.set_read_patience(10s);
  REQUIRE(laptop.kernel().list_tree());
  CHECK(write_files(32) == 32);
}

TEST_CASE_METHOD(Branch, "a cache streams more than it holds, each byte over its link once") {
  CHECK(write_files(64) == 64);
  cluster.settle();
  CHECK(lima.kernel().read_file("d/0") == bytes_of("d/0"));
  const auto sent = [&](Host& to) { return cluster.network().route(laptop, to).carried_bytes; };
  CHECK(sent(oslo) + sent(lima) < 64 * kFile * 11 / 10);
}

TEST_CASE_METHOD(Branch, "a cache keeps its writes until two servers hold them") {
  lima.crash(Crash::kill);
  cluster.run_for(6s);
  const std::size_t written = write_files(64);
  CHECK(written < 16);
  CHECK(status().is_full);
  for (std::size_t file = 0; file < written; ++file) CHECK(holds(fmt::format("d/{}", file)));

  // It need not reach the second itself.
  cluster.network().block(laptop, lima);
  lima.restart();
  cluster.settle();
  CHECK(write_files(64) == 64);
}

TEST_CASE_METHOD(Branch, "bytes that the servers have lost keep no others from being safe") {
  serve("a");
  cluster.settle();
  Random random(1);
  for (Host* server : {&oslo, &lima}) {
    REQUIRE(server->disk().flip_bit(random));
    REQUIRE(server->node().chunks().check(std::nullopt, SIZE_MAX).damaged == 1);
  }
  // Its patch is dropped before this server has the bytes.
  lima.disk().set_room(Disk::Room::little);
  cluster.run_for(3s);
  REQUIRE(laptop.kernel().write_file("late", bytes_of("late")));
  cluster.run_for(10s);
  lima.disk().set_room(Disk::Room::plenty);
  cluster.run_for(3s);
  for (int round = 0; round < 2; ++round) {
    CHECK(write_files(40 + 40 * round) == 40U + 40 * round);
    cluster.run_for(10s);
    for (Host* host : {&oslo, &lima, &laptop}) {
      host->crash(Crash::kill);
      host->restart();
    }
    cluster.run_for(2s);
  }
}

TEST_CASE_METHOD(Branch, "a write into a file that is not cached merges on return") {
  serve("a", 4 * kFile);
  go_offline();
  const FileId file = laptop.kernel().open("a/f").value();
  REQUIRE(laptop.kernel().write(file, 1000, Bytes(500, 'x')));
  laptop.kernel().close(file);
  CHECK_FALSE(holds("a/f"));
  cluster.heal();
  cluster.settle();
  CHECK(oslo.kernel().read_file("a/f") == bytes_of("a", 4 * kFile).replace(1000, 500, 500, 'x'));
}

TEST_CASE_METHOD(Branch, "a file that is open at a cache can be read long after its deletion") {
  const std::size_t length = GENERATE(1, 8) * kFile;
  serve("a", length);
  const FileId file = laptop.kernel().open("a/f").value();
  REQUIRE(oslo.kernel().unlink("a/f"));
  cluster.run_for(30s);
  laptop.set_read_patience(10s);
  CHECK(laptop.kernel().read_all(file) == bytes_of("a", length));
  cluster.settle();
}

TEST_CASE_METHOD(Branch, "a cache that crosses a partition brings no file without its bytes") {
  serve("a");
  cluster.partition({{&oslo, &laptop}});
  REQUIRE(oslo.kernel().write_file("a/f", bytes_of("later")));
  cluster.run_for(6s);
  cluster.partition({{&lima, &laptop}});
  cluster.run_for(30s);
  CHECK(lima.kernel().read_file("a/f"));
  cluster.heal();
  cluster.settle();
}

TEST_CASE_METHOD(Branch, "sync hears from a distant server while a cache is away") {
  Host& pune = cluster.add("pune");
  cluster.settle();
  cluster.partition({{&oslo, &lima, &pune}});
  cluster.network().block(lima, pune);
  cluster.run_for(10s);
  REQUIRE(lima.kernel().write_file("f", "1"));
  const SyncPoint point = lima.node().sync_point();
  cluster.run_for(2s);
  CHECK(lima.inspect().lagging(point).empty());
  CHECK(lima.inspect().lagging(point, Node::Whom::members) == std::vector<std::string>{"laptop"});
}

TEST_CASE_METHOD(Branch,
                 "a lapsed cache holds nothing up, and comes back with its work and its pins") {
  serve("large", 4 * kSize);
  REQUIRE(laptop.pin("d"));
  lapse();
  const FileId file = laptop.kernel().open("large/f").value();
  REQUIRE(laptop.kernel().write(file, 1000, Bytes(500, 'x')));
  laptop.kernel().close(file);
  REQUIRE(write_files(2) == 2);
  REQUIRE(laptop.fsync());
  CHECK(oslo.inspect().status().queue_patches == 0);

  cluster.heal();
  cluster.run_for(3s);
  Host& successor = cluster.replace(laptop, oslo, laptop.inspect().readmission());
  CHECK(cluster.salvage(laptop, successor).unreadable.empty());
  cluster.settle();
  CHECK(oslo.kernel().read_file("d/1") == bytes_of("d/1"));
  CHECK(oslo.kernel().read_file("large/f") ==
        bytes_of("large", 4 * kSize).replace(1000, 500, 500, 'x'));
  CHECK(successor.inspect().pinned_paths() == std::vector<Bytes>{"d"});
  CHECK(successor.inspect().status().cache->used_bytes < kSize / 2);
  CHECK_FALSE(oslo.inspect().status().removed.at(0).has_lapsed);
}

TEST_CASE_METHOD(Branch, "a lapsed cache brings back its work on files that it never held") {
  oslo.node().set({.history_seconds = 0});
  for (const char* name : {"edited", "renamed", "deleted"}) serve(name);
  lapse();
  REQUIRE(laptop.kernel().append_file("edited/f", Bytes(500, 'x')));
  REQUIRE(laptop.kernel().rename("renamed/f", "renamed/g"));
  REQUIRE(laptop.kernel().unlink("deleted/f"));
  REQUIRE(laptop.fsync());
  for (const Path path : {"edited/f", "renamed/f"}) REQUIRE(oslo.kernel().write_file(path, "new"));
  cluster.run_for(10s);
  cluster.heal();
  const Salvage::Findings findings = cluster.salvage(laptop, cluster.replace(laptop, oslo));
  cluster.settle();
  CHECK(findings.unreadable.empty());
  CHECK(oslo.kernel().read_file("edited/f") == "new");
  CHECK(oslo.kernel().read_file(findings.holed.at(0)) == Bytes(kFile, '\0') + Bytes(500, 'x'));
  CHECK(oslo.kernel().read_file("renamed/g") == "new");
  CHECK_FALSE(oslo.kernel().find("deleted/f"));
}

TEST_CASE_METHOD(Branch, "a rejoin keeps the bytes of patches that full servers had taken") {
  for (Host* server : {&oslo, &lima}) server->disk().set_room(Disk::Room::little);
  cluster.run_for(3s);
  REQUIRE(write_files(2) == 2);
  cluster.sync();
  lapse();
  cluster.heal();
  Host& successor = cluster.replace(laptop, oslo);
  cluster.salvage(laptop, successor);
  cluster.run_for(10s);
  CHECK(successor.inspect().cache_status()->unsent_bytes >= 2 * kFile);
  for (Host* server : {&oslo, &lima}) server->disk().set_room(Disk::Room::plenty);
  cluster.settle();
  CHECK(lima.kernel().read_file("d/1") == bytes_of("d/1"));
}

TEST_CASE_METHOD(Branch, "an unsent chunk that is damaged keeps no later one from being safe") {
  go_offline();
  REQUIRE(laptop.kernel().write_file("hurt", bytes_of("hurt")));
  REQUIRE(laptop.fsync());
  Random random(1);
  REQUIRE(laptop.disk().flip_bit(random));
  REQUIRE(laptop.node().chunks().check(std::nullopt, SIZE_MAX).damaged == 1);
  cluster.heal();
  cluster.run_for(3s);
  CHECK(write_files(40) == 40);
}

TEST_CASE_METHOD(Branch, "a cache that lapses while it is being removed stays out") {
  go_offline();
  oslo.node().set({.max_absence_seconds = 1});
  REQUIRE(lima.remove(laptop.id(), Remover::Manner::careful));
  cluster.run_for(6s);
  CHECK(lima.removal() == Remover::Phase::removed);
  CHECK_FALSE(oslo.inspect().status().removed.at(0).has_lapsed);
}

TEST_CASE_METHOD(Branch, "a cache that rejoins while it is removed elsewhere is removed again") {
  lapse();
  cluster.partition({{&oslo, &laptop}});
  REQUIRE(lima.remove(laptop.id(), Remover::Manner::forced));
  cluster.run_for(3s);
  const Host& successor = cluster.replace(laptop, oslo, laptop.inspect().readmission());
  cluster.heal();
  cluster.run_for(10s);
  CHECK_FALSE(successor.inspect().check_standing());
  CHECK_FALSE(successor.inspect().readmission());
}

TEST_CASE("a lapsed cache rejoins only through a server that it can dial") {
  Cluster cluster(1);
  Host& oslo = cluster.add("oslo");
  Host& lima = cluster.add(HostOptions{.name = "lima", .listens = false});
  Host& laptop = cluster.add(HostOptions{.name = "laptop", .cache_bytes = kSize});
  cluster.settle();
  cluster.partition({{&oslo, &lima}});
  oslo.node().set({.max_absence_seconds = 60});
  cluster.run_for(80s);
  cluster.partition({{&lima, &laptop}});
  cluster.run_for(10s);
  CHECK_FALSE(laptop.inspect().readmission());
  cluster.heal();
  cluster.run_for(10s);
  CHECK(laptop.inspect().readmission().value().sponsors.at(0).address == "oslo:1");
}

TEST_CASE_METHOD(Branch, "a lapsed cache that an operator removes stays out") {
  lapse();
  cluster.heal();
  cluster.run_for(3s);
  const Token token = laptop.inspect().readmission().value();
  REQUIRE(lima.remove(laptop.id(), Remover::Manner::careful));
  cluster.run_for(3s);
  CHECK_FALSE(laptop.inspect().readmission());
  CHECK_THROWS_WITH(cluster.replace(laptop, oslo, token), Contains("may no longer rejoin"));
}

TEST_CASE_METHOD(
    Branch, "absence is counted through restarts, and not by the calendar or across a partition") {
  oslo.node().set({.max_absence_seconds = 100});
  cluster.settle();
  cluster.partition({{&lima, &laptop}});
  cluster.run_for(120s);
  cluster.heal();
  cluster.run_for(20s);
  go_offline();
  oslo.set_wall({oslo.wall().seconds + 365 * 86400});
  for (int round = 0; round < 2; ++round) {
    CHECK(oslo.inspect().status().removed.empty());
    for (Host* server : {&oslo, &lima}) {
      server->crash(Crash::kill);
      server->restart();
    }
    cluster.run_for(60s);
  }
  CHECK(oslo.inspect().status().removed.size() == 1);
}

}  // namespace
}  // namespace patchfs::sim
