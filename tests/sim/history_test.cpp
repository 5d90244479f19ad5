// What takes hours, or a short disk, to happen to history.
#include <catch2/catch.hpp>

#include "core/time_text.h"
#include "tests/sim/sites.h"
#include "volume/restorer.h"

namespace patchfs::sim {
namespace {

using namespace std::chrono_literals;

struct Chronicled {
  // Returns a time at which the file is so.
  Time write(Path path, ByteView bytes) {
    REQUIRE(oslo.kernel().write_file(path, bytes));
    cluster.run_for(1s);
    const Time time = oslo.wall();
    cluster.run_for(1s);
    return time;
  }

  static Result<Bytes> read_at(Host& host, Time time, Path path) {
    return host.kernel().read_file(fmt::format(".snapshots/{}/{}", exact_time(time), path));
  }

  Restorer::Outcome restore(Host& host, const Bytes& path, Time time) {
    const std::shared_ptr<void> hold = host.node().hold_retirement();
    Restorer restorer = Restorer::begin(host.node().volume(),
                                        {path, path, moment_at(host.node().queue(), time).value()})
                            .value();
    while (!restorer.is_done()) {
      REQUIRE(restorer.advance());
      host.step();
      cluster.run_for(1ms);
    }
    return restorer.outcome();
  }

  static Bytes text(char letter) { return Bytes(2000, letter); }

  void run_short() {
    cluster.settle();
    lima.disk().set_room(Disk::Room::little);
    cluster.run_for(20s);
  }

  Cluster cluster{1};
  Host& oslo = cluster.add(
      HostOptions{.name = "oslo", .tuning = {.thinning_age = 2min, .volume = {.chunk_bytes = 64}}});
  Host& lima = cluster.add(HostOptions{.name = "lima", .tuning = {.thinning_age = 2min}});
};

TEST_CASE_METHOD(Chronicled, "history is thinned to a state a minute, and ends with its window") {
  oslo.node().set({.history_seconds = 600});
  std::vector<Time> times;
  times.reserve(90);
  for (int version = 0; version < 90; ++version)
    times.push_back(write("f", std::to_string(version)));
  cluster.run_for(3min);
  CHECK(lima.inspect().status().history_states <= 5);
  for (int version = 30; version < 90; version += 7) {
    const int found = std::stoi(read_at(lima, times[version], "f").value());
    CHECK((found <= version && found > version - 31));
  }
  cluster.run_for(8min);
  CHECK(lima.inspect().status().history_states == 0);
}

TEST_CASE_METHOD(Chronicled, "a clock that jumps ahead does not shorten history") {
  const Time then = write("f", "precious");
  write("f", "spoilt");
  for (Host* host : {&oslo, &lima}) host->set_wall({host->wall().seconds + 100'000'000});
  write("g", "later");
  cluster.run_for(20s);
  CHECK(read_at(lima, then, "f") == "precious");
}

TEST_CASE_METHOD(Chronicled, "a short disk takes the states in between, and no file's oldest") {
  const Time start = write("in place", text('a'));
  write("saved", text('b'));
  const Time good = write("moved", text('c'));
  Time between;
  for (const char letter : {'x', 'y', 'z'}) {
    const FileId file = oslo.kernel().open("in place").value();
    REQUIRE(oslo.kernel().write(file, 10, Bytes(1000, letter)));
    oslo.kernel().close(file);
    write("tmp", text(letter));
    REQUIRE(oslo.kernel().rename("tmp", "saved"));
    cluster.run_for(2s);
    if (letter == 'y') between = write("marker", "");
  }
  // Passing through a name that has an older state must not cost a file its only one.
  REQUIRE(oslo.kernel().rename("moved", "saved"));
  cluster.run_for(2s);
  write("saved", "encrypted");
  cluster.settle();
  REQUIRE(read_at(oslo, between, "saved") == text('y'));

  lima.disk().set_room(Disk::Room::little);
  cluster.run_for(20s);
  for (Host* host : {&oslo, &lima}) {
    host->crash(Crash::kill);
    host->restart();
    cluster.run_for(1s);
    CHECK(read_at(*host, start, "in place") == text('a'));
    CHECK(read_at(*host, good, "saved") == text('b'));
    CHECK(read_at(*host, between, "moved") == text('c'));
    CHECK(read_at(*host, between, "in place") == text('a'));
    CHECK(read_at(*host, between, "saved") == text('b'));
  }
  CHECK(restore(oslo, "in place", between).earlier == 1);
  CHECK(oslo.kernel().read_file("in place") == text('a'));
}

TEST_CASE_METHOD(Chronicled, "a yielded state that was all holes shows no later bytes") {
  write("f", text('a'));
  const FileId file = oslo.kernel().open("f").value();
  // In parts, since a change to the whole would start a new map.
  for (const int offset : {0, 1000}) REQUIRE(oslo.kernel().punch_hole(file, offset, 1000));
  const Time hollow = write("marker", "");
  for (const char letter : {'x', 'y'}) {
    REQUIRE(oslo.kernel().write(file, 10, Bytes(1000, letter)));
    cluster.run_for(2s);
  }
  oslo.kernel().close(file);
  cluster.settle();
  REQUIRE(read_at(oslo, hollow, "f") == text(0));
  run_short();
  CHECK(read_at(lima, hollow, "f") == text('a'));
}

TEST_CASE_METHOD(Chronicled, "a state that stands for later ones lasts as long as they would") {
  oslo.node().set({.history_seconds = 300});
  write("f", text('a'));
  cluster.run_for(1min);  // Or thinning would take it.
  write("f", text('b'));
  cluster.run_for(4min);
  const Time before_attack = oslo.wall();
  for (const char letter : {'x', 'y'}) write("f", text(letter));
  run_short();
  cluster.run_for(2min);
  CHECK(read_at(lima, before_attack, "f") == text('a'));
  cluster.run_for(4min);
  CHECK(lima.inspect().status().history_states == 0);
}

TEST_CASE_METHOD(Chronicled, "a short disk leaves what a restore replaced") {
  const Time first = write("f", text('a'));
  write("f", text('b'));
  const Bytes undo = restore(oslo, "f", first).kept.at(0);
  run_short();
  CHECK(lima.kernel().read_file(".snapshots/" + undo + "/f") == text('b'));
}

TEST_CASE_METHOD(Chronicled, "no file yields to a time at which its name was vacant") {
  write("report", text('a'));
  REQUIRE(oslo.kernel().rename("report", "report.old"));
  cluster.run_for(2s);
  write("report.old", text('b'));
  cluster.run_for(10s);
  const Time good = write("report", text('c'));
  write("report", "encrypted");
  run_short();
  CHECK(read_at(lima, good, "report") == text('c'));
}

TEST_CASE_METHOD(Chronicled,
                 "a snapshot keeps no earlier deletion, and answers for no later time") {
  oslo.node().set({.history_seconds = 0});
  Bytes large(100'000, '\0');
  Random(1).fill(large.data(), large.size());
  write("large", large);
  write("f", "first");
  REQUIRE(oslo.kernel().unlink("large"));
  oslo.node().issue(oslo.node().volume().snapshots().creation("kept").value());
  const Time later = write("f", "second");
  write("f", "third");
  cluster.run_for(1min);
  CHECK(lima.kernel().read_file(".snapshots/kept/f") == "first");
  CHECK(lima.inspect().status().chunks.stored_bytes < large.size() / 2);
  CHECK(!read_at(lima, later, "f"));
}

TEST_CASE_METHOD(Chronicled, "work that is done during a restore is kept before it is replaced") {
  oslo.node().set({.history_seconds = 0});
  for (int file = 0; file < 200; ++file)
    REQUIRE(oslo.kernel().write_file(std::to_string(file), "old"));
  oslo.node().volume().flush();
  const Stamp moment = present_moment(oslo.node().queue());
  const std::shared_ptr<void> hold = oslo.node().hold_retirement();
  const auto write_all = [&](ByteView bytes) {
    for (int file = 0; file < 200; ++file)
      REQUIRE(oslo.kernel().write_file(std::to_string(file), bytes));
  };
  write_all("before");
  Restorer restorer = Restorer::begin(oslo.node().volume(), {"", "", moment}).value();
  while (restorer.outcome().kept.empty()) REQUIRE(restorer.advance());
  write_all("meanwhile");
  while (restorer.advance().value()) oslo.step();
  REQUIRE(restorer.outcome().kept.size() == 2);
  for (int file = 0; file < 200; ++file)
    CHECK(oslo.kernel().read_file(
              fmt::format(".snapshots/{}/{}", restorer.outcome().kept[1], file)) == "meanwhile");
}

TEST_CASE_METHOD(Chronicled, "a restore that races the end of history loses no bytes") {
  Random random(1);
  Bytes large(300'000, '\0');  // More extents than one patch takes.
  random.fill(large.data(), large.size());
  const Time then = write("f", large);
  REQUIRE(oslo.kernel().unlink("f"));
  Host& cache = cluster.add(HostOptions{.name = "cache", .cache_bytes = 1 * kMiB});
  cluster.settle();

  cluster.partition({{&oslo, &lima}});
  oslo.node().set({.history_seconds = 0});
  cluster.run_for(10s);
  CHECK(restore(cache, "f", then).restored == 1);
  cluster.heal();
  cluster.settle();
  CHECK(lima.kernel().read_file("f") == large);
}

}  // namespace
}  // namespace patchfs::sim
