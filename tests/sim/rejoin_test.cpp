#include "tests/sim/sites.h"

namespace patchfs::sim {
namespace {

using namespace std::chrono_literals;
using Catch::Contains;

// pune is cut off and removed, having seen these files.
struct Outcast : ThreeSites {
  Outcast() {
    REQUIRE(oslo.kernel().make_directory("d"));
    for (const Path path : {"a", "b", "d/c"}) write(oslo, path, path);
    cluster.settle();
    cluster.partition({{&oslo, &lima}});
    REQUIRE(remove(oslo, pune, Remover::Manner::forced));
  }

  // The tree after a rejoin, by which time the volume has collected all that it deleted.
  std::string rejoin() {
    REQUIRE(pune.fsync());
    pune.shut_down();
    cluster.settle();
    Host& successor = cluster.replace(pune, oslo);
    cluster.salvage(pune, successor);
    cluster.settle();

    const Graft::Counts again = cluster.salvage(pune, successor).brought;
    CHECK(again.files + again.renames + again.deletions == 0);
    cluster.settle();

    return tree_at(oslo);
  }

  Kernel& theirs = oslo.kernel();
  Kernel& ours = pune.kernel();
};

TEST_CASE_METHOD(Outcast, "a rejoin brings in every kind of unsent work") {
  write(pune, "a", Bytes(300, 'x'));
  REQUIRE(ours.write_file("a", "edited"));
  REQUIRE(ours.link("a", "twin"));
  REQUIRE(ours.unlink("b"));
  REQUIRE(ours.rename("d", "e"));
  REQUIRE(ours.make_directory("d"));
  REQUIRE(ours.symlink("d/link", "../a"));
  REQUIRE(ours.set_attributes("e/c", {.permissions = 0600}));
  REQUIRE(ours.set_xattr("e/c", "user.note", "hi"));
  const std::string own = tree_at(pune);
  CHECK(rejoin() == own);
}

TEST_CASE_METHOD(Outcast, "a rejoin brings in attributes that were set with a write") {
  const FileId file = ours.open("a").value();
  REQUIRE(ours.write(file, 0, "edited"));
  REQUIRE(ours.set_attributes("a", {.permissions = 0600}));
  ours.close(file);
  rejoin();
  CHECK(theirs.read_file("a") == "edited");
  CHECK(theirs.find("a")->stat.mode == (S_IFREG | 0600));
}

TEST_CASE_METHOD(Outcast, "a rejoin revives nothing that others deleted") {
  REQUIRE(theirs.unlink("a"));
  REQUIRE(theirs.remove_tree("d"));
  write(pune, "d/new", "new");
  CHECK(rejoin() == "b \"b\"\nd/\nd/new \"new\"\n");
}

TEST_CASE_METHOD(ThreeSites, "a rejoin takes the tidying of a twin copy for no one's work") {
  cluster.partition({});
  write(oslo, "f", "same");
  write(pune, "f", "same");
  const auto held = pune.kernel().open("f").value();  // Which keeps it from being tidied.
  cluster.heal();
  cluster.sync();
  cluster.partition({{&oslo, &lima}});
  pune.kernel().close(held);
  cluster.run_for(2s);
  REQUIRE(tree_at(pune) == "f \"same\"\n");
  REQUIRE(pune.fsync());
  pune.shut_down();

  REQUIRE(oslo.kernel().unlink("f"));
  const std::string before = tree_at(oslo);
  cluster.salvage(pune, cluster.replace(pune, oslo));
  cluster.settle();
  CHECK(tree_at(oslo) == before);
}

TEST_CASE_METHOD(ThreeSites, "a report that is overtaken is no sign of a restored backup") {
  cluster.network().route(lima, oslo).delay = 3s;
  cluster.network().block(oslo, lima);
  cluster.run_for(10s);
  for (int round = 0; round < 10; ++round) {
    write(pune, "f", std::to_string(round));
    for (const PeerStatus& peer : oslo.inspect().status().peers) CHECK(peer.problem.empty());
  }
}

TEST_CASE_METHOD(Outcast, "a rejoin buries nothing that others changed") {
  for (const Path path : {"a", "b", "new"}) write(oslo, path, "oslo");
  for (const Path path : {"a", "new"}) write(pune, path, "pune");
  REQUIRE(ours.unlink("b"));
  REQUIRE(ours.remove_tree("d"));
  write(oslo, "d/more", "oslo");
  CHECK(rejoin() ==
        "a \"oslo\"\na.conflict-pune \"pune\"\nb \"oslo\"\nd/\nd/more \"oslo\"\n"
        "new \"oslo\"\nnew.conflict-pune \"pune\"\n");
}

TEST_CASE_METHOD(Outcast, "an unsent edit follows a rename, and outlives a deletion whole") {
  REQUIRE(theirs.rename("a", "moved"));
  REQUIRE(theirs.unlink("b"));
  for (const Path path : {"a", "b"}) REQUIRE(ours.append_file(path, "+"));
  CHECK(rejoin() == "b \"b+\"\nd/\nd/c \"d/c\"\nmoved \"a+\"\n");
}

TEST_CASE_METHOD(Outcast, "unsent saves by rename and swaps of names make no copy") {
  REQUIRE(ours.rename("a", "b", RenameMode::exchange));
  write(pune, "d/tmp", "saved");
  REQUIRE(ours.rename("d/tmp", "d/c"));
  CHECK(rejoin() == "a \"b\"\nb \"a\"\nd/\nd/c \"saved\"\n");
}

TEST_CASE_METHOD(Outcast, "a file that was linked aside and then saved anew keeps both names") {
  REQUIRE(ours.link("a", "a.bak"));
  write(pune, "tmp", GENERATE("a", "other"));
  REQUIRE(ours.rename("tmp", "a"));
  const std::string own = tree_at(pune);
  CHECK(rejoin() == own);
}

TEST_CASE_METHOD(ThreeSites, "a rejoin leaves to a member the work that it has yet to deliver") {
  cluster.partition({{&lima, &pune}});
  write(pune, "f", "deleted since");
  write(lima, "own", "1");
  REQUIRE(lima.kernel().find("f"));
  pune.crash(Crash::kill);
  lima.shut_down();
  cluster.heal();
  CHECK(cluster.salvage(lima, cluster.replace(lima, oslo)).is_partial);
  pune.restart();
  pune.step();
  REQUIRE(pune.kernel().unlink("f"));
  cluster.settle();
  CHECK(tree_at(oslo) == "own \"1\"\n");
}

struct BackedUp : ThreeSites {
  BackedUp() {
    write(pune, "f", "old");
    write(pune, "gone", "old");
    cluster.settle();
    backup = pune.disk();
  }

  Host& start_copy() {
    Host& copy = cluster.add_blank(pune.options());
    copy.start_as_copy(pune, backup);
    copy.step();
    return copy;
  }

  Disk backup;
};

TEST_CASE_METHOD(BackedUp, "a clone falls silent, and rejoins beside its original") {
  write(pune, "f", "new");
  REQUIRE(pune.kernel().unlink("gone"));
  cluster.settle();
  Host& clone = start_copy();
  write(clone, "own", "clone");
  cluster.run_for(20s);
  CHECK_THAT(outcast(clone), Contains("clone") && Contains("sitectl rejoin"));
  CHECK(clone.contacts().empty());
  CHECK(outcast(pune).empty());

  Host& successor = cluster.replace(clone, oslo);
  CHECK(successor.removal() == Remover::Phase::spared);
  cluster.salvage(clone, successor);
  cluster.settle();
  CHECK(tree_at(pune) == "f \"new\"\nown \"clone\"\n");
}

TEST_CASE_METHOD(BackedUp, "a backup is found out even if its original had only promised since") {
  write(oslo, "other", "1");
  pune.shut_down();
  cluster.partition({{&oslo, &lima}});
  Host& restored = start_copy();
  cluster.partition({{&oslo, &lima}});
  for (int count = 0; count < 20; ++count) write(restored, "f", std::to_string(count));
  cluster.heal();
  cluster.run_for(5s);
  CHECK_THAT(outcast(restored), Contains("restored backup"));
  CHECK(oslo.kernel().read_file("f") == "old");

  Host& successor = cluster.replace(restored, oslo);
  CHECK(successor.removal() == Remover::Phase::removed);
  cluster.salvage(restored, successor);
  cluster.settle();
  CHECK(oslo.kernel().read_file("f") == "19");
}

TEST_CASE_METHOD(BackedUp, "members that took different branches say so, and a rejoin keeps both") {
  cluster.partition({{&oslo, &pune}});
  write(pune, "first", "1");
  pune.shut_down();
  Host& restored = start_copy();
  cluster.partition({{&lima, &restored}});
  write(restored, "second", "2");
  cluster.run_for(5s);
  restored.shut_down();
  write(lima, "third", "3");
  cluster.heal();
  cluster.run_for(5s);
  CHECK_THAT(oslo.inspect().status().peers.at(0).problem,
             Contains("clone of pune") && Contains("rejoin"));
  CHECK_FALSE(oslo.kernel().find("third"));

  cluster.salvage(lima, cluster.replace(lima, oslo));
  REQUIRE(remove(oslo, pune));
  cluster.settle();
  CHECK(tree_at(oslo) == "f \"old\"\nfirst \"1\"\ngone \"old\"\nsecond \"2\"\nthird \"3\"\n");
}

}  // namespace
}  // namespace patchfs::sim
