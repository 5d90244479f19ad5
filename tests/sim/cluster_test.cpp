// Cases that random runs have found, and that a scenario cannot express.
#include "sim/cluster.h"

#include <catch2/catch.hpp>

#include "volume/files.h"

namespace patchfs::sim {
namespace {

using namespace std::chrono_literals;

struct TwoSites {
  explicit TwoSites(const Tuning& tuning = {})
      : oslo(cluster.add(HostOptions{.name = "oslo", .tuning = tuning})),
        lima(cluster.add("lima")) {}

  // So that what comes next is stamped later.
  void write(Host& host, Path path, ByteView bytes) {
    REQUIRE(host.kernel().write_file(path, bytes));
    cluster.run_for(1s);
  }

  Cluster cluster{1};
  Host& oslo;
  Host& lima;
};

TEST_CASE_METHOD(TwoSites, "attributes are the same before and after a held write is issued") {
  write(oslo, "f", "data");
  const FileId file = oslo.kernel().open("f").value();
  REQUIRE(oslo.kernel().truncate(file, 100));
  REQUIRE(oslo.kernel().write(file, 2, "more"));
  CHECK(oslo.kernel().stat(file)->filled_bytes == 6);
  oslo.kernel().close(file);
  CHECK(oslo.kernel().find("f")->stat.filled_bytes == 6);
}

TEST_CASE_METHOD(TwoSites, "writes to places apart make one patch, and leave what is between") {
  write(oslo, "f", "0123456789");
  const FileId file = oslo.kernel().open("f").value();
  const std::uint64_t before = oslo.node().queue().state().record.patches;
  REQUIRE(oslo.kernel().write(file, 12, "z"));
  REQUIRE(oslo.kernel().write(file, 0, "a"));
  CHECK(oslo.kernel().stat(file)->filled_bytes == 11);
  REQUIRE(oslo.kernel().write(file, 8, "i"));
  CHECK(oslo.kernel().stat(file)->filled_bytes == 11);
  REQUIRE(oslo.kernel().write(file, 9, "jk"));
  CHECK(oslo.kernel().stat(file)->filled_bytes == 12);
  CHECK(oslo.kernel().stat(file)->size == 13);
  oslo.kernel().close(file);
  cluster.run_for(900ms);
  CHECK(oslo.node().queue().state().record.patches == before + 1);
  CHECK(lima.kernel().read_file("f") == "a1234567ijk" + Bytes(1, '\0') + "z");
  CHECK(lima.kernel().find("f")->stat.filled_bytes == 12);
}

TEST_CASE_METHOD(TwoSites, "attributes join the write before them, which keeps its time") {
  write(oslo, "f", "old");
  const FileId file = oslo.kernel().open("f").value();
  const std::uint64_t before = oslo.node().queue().state().record.patches;
  REQUIRE(oslo.kernel().write(file, 0, "new"));
  const Time written = oslo.kernel().stat(file)->mtime;
  cluster.run_for(10ms);
  REQUIRE(oslo.kernel().set_attributes("f", {.permissions = 0600}));
  REQUIRE(oslo.kernel().set_attributes("f", {.uid = 7}));
  const Stat held = oslo.kernel().stat(file).value();
  CHECK((held.mtime == written && held.ctime > written));
  CHECK((held.mode == (S_IFREG | 0600) && held.uid == 7));
  oslo.kernel().close(file);
  cluster.run_for(900ms);
  CHECK(oslo.node().queue().state().record.patches == before + 1);
  CHECK(lima.kernel().read_file("f") == "new");
  CHECK(lima.kernel().find("f")->stat == held);
}

TEST_CASE_METHOD(TwoSites, "a write with attributes gives its time only to the file it lands in") {
  write(oslo, "f", "old");
  cluster.partition({{&oslo}, {&lima}});
  write(oslo, "f", "oslo");
  write(lima, "f", "lima");
  const Time limas = lima.kernel().find("f")->stat.mtime;
  const FileId file = oslo.kernel().open("f").value();
  REQUIRE(oslo.kernel().write(file, 0, "O"));
  REQUIRE(oslo.kernel().set_attributes("f", {.permissions = 0600}));
  oslo.kernel().close(file);
  cluster.partition({{&oslo, &lima}});
  cluster.sync();
  REQUIRE(lima.kernel().read_file("f") == "lima");
  CHECK(lima.kernel().find("f")->stat.mtime == limas);
}

TEST_CASE_METHOD(TwoSites, "a write after a change of time sets the time again") {
  const FileId file = oslo.kernel().open_or_create("f").value();
  REQUIRE(oslo.kernel().write(file, 0, "a"));
  REQUIRE(oslo.kernel().set_attributes("f", {.mtime = Time{1}}));
  CHECK(oslo.kernel().stat(file)->mtime == Time{1});
  const Time now = oslo.wall();
  REQUIRE(oslo.kernel().write(file, 1, "b"));
  oslo.kernel().close(file);
  cluster.sync();
  CHECK(lima.kernel().read_file("f") == "ab");
  CHECK(lima.kernel().find("f")->stat.mtime >= now);
}

TEST_CASE_METHOD(TwoSites, "a scattered write that conflicts keeps the bytes that its author saw") {
  write(oslo, "f", "0123456789");
  cluster.partition({{&oslo}, {&lima}});
  write(lima, "f", "other");
  const FileId file = oslo.kernel().open("f").value();
  REQUIRE(oslo.kernel().write(file, 0, "a"));
  REQUIRE(oslo.kernel().write(file, 9, "j"));
  oslo.kernel().close(file);
  cluster.partition({{&oslo, &lima}});
  cluster.sync();
  CHECK(lima.kernel().read_file("f") == "a12345678j");
  CHECK(lima.kernel().list("").value().size() == 2);
}

TEST_CASE_METHOD(TwoSites, "a directory's ctime holds still after its clock has gone back") {
  REQUIRE(oslo.kernel().make_directory("d"));
  oslo.set_wall({oslo.wall().seconds - 100});
  REQUIRE(oslo.kernel().set_attributes("d", {.permissions = 0700}));
  const Time before = oslo.kernel().find("d")->stat.ctime;
  cluster.run_for(1s);
  CHECK(oslo.kernel().find("d")->stat.ctime == before);
}

TEST_CASE("a header that is written last is not seen before the data behind it") {
  TwoSites sites({.volume = {.chunk_bytes = 64, .join_bytes = 1000, .join_delay = 1h}});
  Kernel& kernel = sites.oslo.kernel();
  const FileId file = kernel.open_or_create("f").value();
  REQUIRE(kernel.write(file, 0, Bytes(999, 'd')));
  REQUIRE(kernel.write(file, 0, "done"));
  REQUIRE(kernel.write(file, 999, "."));
  sites.cluster.run_for(2s);
  CHECK(sites.lima.kernel().read_file("f") == "done" + Bytes(995, 'd') + ".");
}

TEST_CASE_METHOD(TwoSites, "the kernel hears of directories that a write to a twin brings back") {
  REQUIRE(oslo.kernel().make_directory("d"));
  cluster.sync();
  Host& away = cluster.add("pune");  // It keeps anything from being settled.
  cluster.partition({{&oslo}, {&lima}, {&away}});
  const FileId file = oslo.kernel().open_or_create("d/f").value();
  cluster.run_for(1s);
  write(lima, "d/f", "");
  cluster.partition({{&oslo, &lima}});
  cluster.run_for(5s);
  REQUIRE(lima.kernel().remove_tree("d"));
  cluster.run_for(1s);
  REQUIRE(!oslo.kernel().find("d"));

  REQUIRE(oslo.kernel().write(file, 0, "output"));
  oslo.step();
  CHECK(oslo.kernel().list("d").value().size() == 1);
}

TEST_CASE_METHOD(TwoSites, "an inode keeps its file id when an older one moves into it") {
  Files files(oslo.inspect().tree(), oslo.node().chunks());
  const Id inode{1, 2};
  const FileId older = files.look_up({1, 1});
  const FileId cached = files.look_up(inode);
  files.move(older, inode);
  CHECK(files.look_up(inode) == cached);
}

TEST_CASE_METHOD(TwoSites,
                 "a name made through one id of a merged directory is stale in the other") {
  REQUIRE(oslo.kernel().make_directory("e"));
  cluster.sync();
  const FileId renamed = oslo.kernel().find("e")->file;
  cluster.partition({});
  REQUIRE(lima.kernel().rename("e", "d"));
  cluster.run_for(1s);
  REQUIRE(oslo.kernel().make_directory("d"));
  const FileId merged = oslo.kernel().find("d")->file;
  cluster.heal();
  cluster.sync();
  Volume& volume = oslo.node().volume();
  REQUIRE(volume.create(renamed, "f", {S_IFREG}));
  CHECK(volume.take_tidied().names == std::vector<Stale::Name>{{merged, "f"}});
}

TEST_CASE_METHOD(TwoSites, "a copy of bytes that are only on loan outlives their file") {
  oslo.node().set({.history_seconds = 0});
  const Bytes bytes(1000, 'x');
  lima.disk().set_room(Disk::Room::little);
  cluster.run_for(2s);
  write(oslo, "f", bytes);
  const FileId source = lima.kernel().open("f").value();
  cluster.run_until("lima has borrowed it",
                    [&] { return lima.kernel().read_all(source).has_value(); });
  REQUIRE(oslo.kernel().unlink("f"));
  cluster.settle();
  lima.disk().set_room(Disk::Room::plenty);
  cluster.run_for(2s);
  const FileId target = lima.kernel().open_or_create("g").value();
  REQUIRE(lima.kernel().copy_range(source, 0, target, 0, bytes.size()) == bytes.size());
  cluster.run_for(2s);
  CHECK(oslo.kernel().read_file("g") == bytes);
}

TEST_CASE_METHOD(TwoSites, "the kernel hears of a late append that lands in a copy") {
  Host& pune = cluster.add("pune");
  write(oslo, "f", "0");
  cluster.sync();
  cluster.partition({{&oslo}, {&lima}, {&pune}});
  for (Host* host : {&pune, &oslo}) {
    REQUIRE(host->kernel().append_file("f", host->name()));
    cluster.run_for(1s);
  }
  write(lima, "f", "new");
  cluster.partition({{&oslo, &lima}});
  cluster.sync({&oslo, &lima});
  const Bytes copy = oslo.node().volume().conflicts().at(0).copy;
  CHECK(oslo.kernel().read_file(copy) == "0oslo");

  cluster.heal();
  cluster.sync();
  CHECK(oslo.kernel().read_file(copy) == "0puneoslo");
}

}  // namespace
}  // namespace patchfs::sim
