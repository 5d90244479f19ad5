// What a keyless server could sign or pass on, at a live node that holds the key.
#include <catch2/catch.hpp>

#include "chunks/sealed_chunk.h"
#include "queue/membership.h"
#include "tests/fuzz/forger.h"

namespace patchfs::fuzz {
namespace {

using namespace std::chrono_literals;
using Catch::Contains;

struct Keyless {
  static Rig::Role role() {
    init_crypto();
    return Rig::Role::founder;
  }

  Keyless() {
    const Token token = rig.node().invite(1h, Role::keyless).value();
    rig.receive(token.transport().public_key, knock(member(kKeyless)));
    for (int turn = 0; turn < 2; ++turn) {
      rig.say(kKeyless, {rig.usual_report()});
      rig.pass(1s);
    }
    REQUIRE(rig.node().status().peers.at(kKeyless - 1).member.keyless);
  }

  static Bytes patch_of(std::size_t author, Change change) {
    return encode(
        Patch{.id = {7, 1}, .stamp = {1, 1, identity(author).id()}, .change = std::move(change)});
  }

  void issue(Change change) {
    rig.stream_item(kKeyless, Forger{kKeyless}.batch({patch_of(kKeyless, std::move(change))}));
  }

  static Create create() { return {Place{kRoot, volume_key().seal_name("forged")}, S_IFREG}; }
  bool shows_forgery() { return rig.node().volume().lookup(kRootFile, "forged").has_value(); }

  static constexpr std::size_t kKeyless = kMembers;
  Rig rig{role()};
};

TEST_CASE_METHOD(Keyless, "a keyless server cannot change the tree, the settings or the members") {
  Member stranger = member(1);
  stranger.signing_key = {9};
  const Change change =
      GENERATE_COPY(Change{create()}, Change{Collect{{}, kEndOfTime}}, Change{Settings{0}},
                    Change{Remove{identity(1).id()}}, Change{stranger}, Change{member(1)});
  issue(change);
  CHECK_THAT(rig.problem_with(kKeyless), Contains("has no key"));
  CHECK_FALSE(shows_forgery());
  CHECK(rig.node().status().peers.size() == kMembers);
}

TEST_CASE_METHOD(Keyless, "a keyless server adds only whom a recovery token has signed for") {
  const Token token = rig.node().invite_for_recovery().value();
  const bool is_genuine = GENERATE(false, true);
  Member newcomer = member(1);
  newcomer.signing_key = newcomer.transport_key = {9};
  newcomer.warrant =
      (is_genuine ? Identity(token.secret) : identity(kKeyless)).sign(warrant_text(newcomer));
  issue(newcomer);
  CHECK(rig.node().status().peers.size() == kMembers + (is_genuine ? 1 : 0));
}

TEST_CASE("a recovery token that was replaced admits no one, even who had knocked with it") {
  Rig rig(Keyless::role());
  const Token token = rig.node().invite_for_recovery().value();
  Member newcomer = member(kMembers);
  newcomer.warrant = Identity(token.secret).sign(warrant_text(newcomer));
  rig.receive(token.transport().public_key, knock(newcomer));
  const bool is_replaced = GENERATE(false, true);
  if (is_replaced) REQUIRE(rig.node().invite_for_recovery());
  rig.say(kMembers, {rig.usual_report()});
  CHECK(rig.node().find_member(newcomer.name).has_value() != is_replaced);
}

TEST_CASE_METHOD(Keyless, "a keyless server cannot declare itself a key holder") {
  Member self = member(kKeyless);
  self.address = "192.0.2.1:1";
  issue(self);
  const Member now = rig.node().status().peers.at(kKeyless - 1).member;
  CHECK(now.address == self.address);
  CHECK(now.keyless);
}

TEST_CASE_METHOD(Keyless, "a keyless server relays a patch, and cannot alter it") {
  const bool is_altered = GENERATE(false, true);
  const Change change = is_altered ? Change{Settings{}} : Change{create()};
  Item item = decode<Item>(Forger{1}.batch({patch_of(1, change)})).value();
  std::get<PackedBatch>(item.body).patches = compress_strings({patch_of(1, create())});
  rig.stream_item(kKeyless, encode(item));
  CHECK(shows_forgery() != is_altered);
  CHECK(rig.problem_with(kKeyless).empty() != is_altered);
}

TEST_CASE_METHOD(Keyless, "a keyless server cannot forge a chunk") {
  const ChunkId id = volume_key().chunk_id("real");
  rig.say(kKeyless, {Chunk{seal_chunk(VolumeKey({8}), id, "fake")}});
  CHECK_THAT(rig.problem_with(kKeyless), Contains("damaged chunk"));
  CHECK_FALSE(rig.node().chunks().holds(id));
}

TEST_CASE_METHOD(Keyless, "a keyless server's word does not put a node out") {
  Report report = rig.usual_report();
  for (LogReport& log : report.logs) log.chain = 1;
  report.yours = Forger{kKeyless}.sign({.serial = 1000, .incarnation = 5});
  rig.say(kKeyless, {GENERATE(false, true) ? Envelope{report} : Envelope{Refusal{"by me"}}});
  rig.pass(3s);
  CHECK_FALSE(rig.problem_with(kKeyless).empty());
  CHECK(rig.node().invite(1h));
  CHECK(rig.node().check_standing());
}

}  // namespace
}  // namespace patchfs::fuzz
