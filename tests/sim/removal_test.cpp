#include "tests/sim/sites.h"

namespace patchfs::sim {
namespace {

using namespace std::chrono_literals;
using Catch::Contains;
using enum Remover::Manner;

TEST_CASE_METHOD(ThreeSites, "a live node delivers its work first, through others if need be") {
  cluster.network().block(oslo, pune);
  cluster.network().block(pune, oslo);
  cluster.run_for(10s);
  const FileId file = pune.kernel().open_or_create("f").value();
  REQUIRE(pune.kernel().write(file, 0, "last words"));
  REQUIRE(remove(oslo, pune) == Remover::Phase::removed);
  CHECK(tree_at(oslo) == "f \"last words\"\n");
  cluster.run_for(3s);
  CHECK_THAT(outcast(pune), Contains("removed by oslo"));
}

TEST_CASE_METHOD(ThreeSites, "so does one that its sponsor last heard while it copied") {
  Host& kyiv = cluster.add_blank({.name = "kyiv"});
  cluster.network().route(oslo, kyiv).holds_bulk = true;
  cluster.invite(oslo, kyiv);
  cluster.run_for(3s);
  cluster.network().block(kyiv, oslo);
  cluster.network().release(oslo, kyiv);
  cluster.run_for(3s);
  const FileId file = kyiv.kernel().open_or_create("f").value();
  REQUIRE(kyiv.kernel().write(file, 0, "last words"));
  if (GENERATE(false, true)) cluster.heal();  // Its next report builds on those that were lost.
  REQUIRE(remove(oslo, kyiv) == Remover::Phase::removed);
  CHECK(tree_at(oslo) == "f \"last words\"\n");
}

TEST_CASE_METHOD(ThreeSites, "of a dead node's log, all that any member showed is kept") {
  cluster.partition({{&lima, &pune}});
  write(pune, "delivered", "1");
  cluster.partition({});
  write(pune, "unsent", "2");
  pune.shut_down();
  cluster.run_for(10s);
  REQUIRE(remove(oslo, pune, forced));
  write(oslo, "later", "3");
  cluster.run_for(10s);
  CHECK(oslo.inspect().status().peers.at(0).holds_queue);

  cluster.heal();
  cluster.settle();
  CHECK(tree_at(oslo) == "delivered \"1\"\nlater \"3\"\n");
  CHECK(tree_at(lima) == tree_at(oslo));
}

TEST_CASE_METHOD(ThreeSites, "no node is told of a removal that a crash can undo") {
  oslo.disk().set_room(Disk::Room::none);
  REQUIRE(oslo.remove(pune.id(), forced));
  cluster.run_for(3s);
  REQUIRE(oslo.inspect().status().removed.size() == 1);
  CHECK(outcast(pune).empty());
}

TEST_CASE_METHOD(ThreeSites, "a node that leaves does not wait for ever for bytes that are lost") {
  write(oslo, "f", Bytes(1000, 'x'));
  cluster.settle();
  Random random(1);
  for (Host* server : {&oslo, &lima, &pune}) {
    REQUIRE(server->disk().lose_segment(random));
    REQUIRE(server->node().chunks().check(std::nullopt, SIZE_MAX).damaged == 1);
  }
  cluster.run_for(3s);
  CHECK_THAT(remove(pune, pune).error().what, Contains("lacks file data") && Contains("--force"));
}

TEST_CASE_METHOD(ThreeSites, "a removal needs force while most servers are out of reach") {
  cluster.partition({{&lima, &pune}});
  cluster.run_for(10s);
  CHECK_THAT(remove(oslo, pune).error().what, Contains("2 of the 3") && Contains("--force"));
  CHECK(oslo.inspect().status().removed.empty());
  CHECK(remove(lima, oslo));
}

TEST_CASE_METHOD(ThreeSites, "the last member that an absent one knows is not removed unasked") {
  REQUIRE(remove(oslo, lima));
  lima.shut_down();
  cluster.settle();
  pune.crash(Crash::kill);
  Host& kyiv = cluster.add("kyiv");
  cluster.run_for(10s);
  CHECK_THAT(remove(kyiv, oslo).error().what, Contains("pune is away"));
  pune.restart();
  cluster.settle();
  CHECK(remove(kyiv, oslo));
}

TEST_CASE_METHOD(ThreeSites, "a node removes itself, but not the last that has the key") {
  write(pune, "f", "1");
  REQUIRE(remove(pune, pune) == Remover::Phase::removed);
  pune.shut_down();
  REQUIRE(remove(lima, oslo));
  oslo.shut_down();
  cluster.settle();
  CHECK(tree_at(lima) == "f \"1\"\n");
  CHECK_THAT(remove(lima, lima).error().what, Contains("last server"));
}

TEST_CASE_METHOD(ThreeSites, "sides that have removed each other say that the volume is split") {
  cluster.partition({{&oslo, &lima}});
  REQUIRE(remove(oslo, pune, forced));
  REQUIRE(remove(pune, oslo, forced));
  REQUIRE(remove(pune, lima, forced));
  write(pune, "f", "pune");
  cluster.heal();
  cluster.run_for(5s);
  CHECK(oslo.inspect().status().removed.at(0).is_split);
  CHECK(pune.inspect().status().removed.at(0).is_split);
  CHECK(tree_at(oslo).empty());

  // Its patches have retired and gone by now, so only its tree tells what was unsent.
  REQUIRE(pune.inspect().status().kept_patches == 0);
  cluster.salvage(pune, cluster.replace(pune, oslo));
  cluster.settle();
  CHECK(tree_at(oslo) == "f \"pune\"\n");
}

TEST_CASE_METHOD(ThreeSites, "a newcomer that dies while it copies holds nothing up once removed") {
  Host& kyiv = cluster.add_blank({.name = "kyiv"});
  cluster.network().route(oslo, kyiv).holds_bulk = true;
  cluster.invite(oslo, kyiv);
  cluster.run_for(3s);
  kyiv.shut_down();
  write(oslo, "f", "1");
  const Status status = oslo.inspect().status();
  REQUIRE(status.queue_patches > 0);
  for (const PeerStatus& peer : status.peers)
    CHECK(peer.holds_queue == (peer.member.name == "kyiv"));
  REQUIRE(remove(lima, kyiv));
  cluster.settle();
  CHECK(oslo.inspect().status().queue_patches == 0);
}

}  // namespace
}  // namespace patchfs::sim
