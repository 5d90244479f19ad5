// The limits on members, at a live node. tests/net has those on frames and connections.
#include <catch2/catch.hpp>

#include "chunks/sealed_chunk.h"
#include "tests/fuzz/forger.h"
#include "volume/volume.h"

namespace patchfs::fuzz {
namespace {

using Catch::Contains;

struct Limits {
  Limits() { init_crypto(); }

  Rig& rig() { return rig_ ? *rig_ : rig_.emplace(); }

  static Bytes patch_at(Stamp stamp, Bytes target = {}) {
    stamp.node = identity(1).id();
    const Place place{kRoot, volume_key().seal_name("link")};
    return encode(Patch{.id = {1, 1},
                        .stamp = stamp,
                        .change = Create{place, S_IFLNK, 0, 0, 0, std::move(target)}});
  }

  void send(const std::vector<Bytes>& patches) {
    const Bytes item = Forger{1}.batch(patches);
    REQUIRE(item.size() < kMaxFrameBytes);
    rig().stream_item(1, item);
  }

  bool shows_link() { return rig().node().volume().lookup(kRootFile, "link").has_value(); }

 private:
  std::optional<Rig> rig_;
};

TEST_CASE_METHOD(Limits, "an item past the limit is refused at its first bytes") {
  const bool fits = GENERATE(true, false);
  rig().stream(1, make_key(static_cast<std::uint32_t>(kMaxItemBytes + (fits ? 0 : 1))));
  CHECK(rig().problem_with(1).empty() == fits);
}

TEST_CASE_METHOD(Limits, "a batch that would expand past the limit is refused") {
  send({Bytes(kMaxItemBytes, '\0')});
  CHECK_THAT(rig().problem_with(1), Contains("too large"));
}

TEST_CASE_METHOD(Limits, "a patch past the limit is refused") {
  const bool fits = GENERATE(true, false);
  send({patch_at({1, 1}, Bytes(kMaxPatchBytes - (fits ? kKiB : 0), 'x'))});
  CHECK(rig().problem_with(1).empty() == fits);
  CHECK(shows_link() == fits);
}

TEST_CASE_METHOD(Limits, "a member that asks for too many chunks at once gets few") {
  Want want{std::vector(kMaxUrgentChunks + 1, volume_key().chunk_id(Bytes(1024, 'x')))};
  rig().say(1, {want});
  CHECK_THAT(rig().problem_with(1), Contains("too many chunks"));
  CHECK(rig().sent_chunks == 0);

  want.chunks.pop_back();
  for (int i = 0; i < 500; ++i) {
    rig().node().receive({member(1).transport_key, Lane::urgent, to_frame({want})});
  }
  rig().settle();
  CHECK(rig().sent_chunks >= kMaxUrgentChunks);
  CHECK(rig().sent_chunks <= 2 * kMaxUrgentChunks);
}

TEST_CASE_METHOD(Limits, "a member that sends far past its credit is refused") {
  const Report report = rig().report_to(1);
  Bytes item = encode(Item{Chunk{seal_chunk(volume_key(), {1}, "text")}});
  item.insert(0, make_key(static_cast<std::uint32_t>(item.size())));
  Piece piece{report.stream, 1};
  while (piece.bytes.size() < kMaxFrameBytes / 2) piece.bytes += item;
  // The node takes no step meanwhile, so it grants nothing more.
  for (; piece.offset <= report.credit + SyncTuning().window_bytes;
       piece.offset += piece.bytes.size()) {
    REQUIRE(rig().problem_with(1).empty());
    rig().node().receive({member(1).transport_key, Lane::bulk, to_frame({piece})});
  }
  CHECK_THAT(rig().problem_with(1), Contains("credit"));
}

TEST_CASE_METHOD(Limits, "no stamp from a member leaves this node without a later one") {
  constexpr std::uint64_t kLastTime = UINT64_MAX / 4 * 3 - 1;
  const Stamp stamp = GENERATE_COPY(Stamp{INT32_MAX - 1, kLastTime}, Stamp{5, kLastTime});
  Volume& volume = rig().node().volume();
  // A node that has just begun an epoch is loath to begin another.
  rig().stream_item(
      2, Forger{2}.batch({encode(Patch{
             .id = {2, 1}, .stamp = {0, INT64_MAX, identity(2).id()}, .change = Settings{}})}));
  REQUIRE(volume.create(kRootFile, "before", {S_IFREG}));
  send({patch_at(stamp)});
  CHECK(shows_link() == (stamp.epoch == 5));
  CHECK(volume.create(kRootFile, "after", {S_IFREG}));
}

}  // namespace
}  // namespace patchfs::fuzz
