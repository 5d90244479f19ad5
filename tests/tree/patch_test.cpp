#include "tree/patch.h"

#include <sys/stat.h>

#include <catch2/catch.hpp>

#include "crypto/volume_key.h"

namespace patchfs {
namespace {

Place some_place() { return {kRoot, Bytes(kSealedHeaderBytes, 'n')}; }

Patch patch_of(Change change) {
  return {
      .id = {7, 1}, .stamp = {0, 5, NodeId{9}}, .time = {-86400, 5}, .change = std::move(change)};
}

Write write_of(Extents extents) {
  return {.offset = 10, .length = 20, .extents = std::move(extents), .size = 30};
}

Extent tiny_extent(std::uint64_t at, std::uint32_t length) {
  return {.at = at, .length = length, .tiny = "sealed"};
}

TEST_CASE("every kind of patch decodes to what was encoded") {
  const Saw saw{{1, 2}, {{NodeId{3}, 4}}};
  const Unlink unlink{{1, 2}, {1, 2, NodeId{3}}, saw, true, some_place()};
  const std::vector<Change> changes{
      Create{some_place(), S_IFLNK, 1, 2, 3, Bytes("a\0b", 3)},
      write_of({{.at = 10, .length = 5, .skip = 1, .chunk = ChunkId{}}, tiny_extent(20, 10)}),
      Append{{1, 2}, {3, 4}, {tiny_extent(0, 1)}},
      unlink,
      Rename{{{1, 2}, some_place()}, unlink, Move{{5, 6}, some_place()}},
      HardLink{{1, 2}, some_place()},
      SetAttributes{.inode = kRoot, .permissions = 0, .mtime = Time{}},
      SetXattr{kRoot, some_place().name, ""},
      SetXattr{kRoot, some_place().name, std::nullopt},
      Tidy{{}, unlink},
      Collect{{}, kEndOfTime},
      Member{.name = "oslo", .site = "oslo"},
      Settings{},
      Settings{0}};
  for (const Change& change : changes) {
    CAPTURE(change.index());
    CHECK(is_well_formed(patch_of(change)));
    CHECK(decode<Patch>(encode(patch_of(change))) == patch_of(change));
  }
}

TEST_CASE("bytes that are no patch do not decode") {
  const Bytes good = encode(patch_of(Settings{1}));
  CHECK_FALSE(decode<Patch>(""));                               // It has no change.
  CHECK_FALSE(decode<Patch>(good.substr(0, good.size() - 1)));  // It is cut short.
  CHECK_FALSE(decode<Patch>(good + "\x0a\x01x"));               // Its id has one byte.
}

TEST_CASE("a patch that apply could not take is not well formed") {
  const std::vector<Change> changes{Create{some_place(), S_IFMT},
                                    Create{std::nullopt, S_IFREG},
                                    Create{Place{kRoot, "short"}, S_IFREG},
                                    write_of({tiny_extent(9, 5)}),
                                    write_of({tiny_extent(28, 5)}),
                                    write_of({tiny_extent(10, 5), tiny_extent(14, 5)}),
                                    write_of({{.at = 10, .length = 5}}),
                                    write_of({{.at = 10, .length = 5, .tiny = Bytes(kKiB, 'x')}}),
                                    Write{.offset = 1, .length = UINT64_MAX, .size = 30},
                                    Write{.size = kMaxFileBytes + 1},
                                    Write{.mtime = Time{0, 1'000'000'000}},
                                    Write{.then = SetAttributes{.permissions = S_IFDIR}},
                                    Append{.extents = {tiny_extent(1, 1)}},
                                    SetAttributes{.permissions = S_IFDIR},
                                    SetAttributes{.atime = Time{0, 1'000'000'000}},
                                    Member{.name = "oslo", .site = "../oslo"}};
  for (std::size_t i = 0; i < changes.size(); ++i) {
    CAPTURE(i);
    CHECK_FALSE(is_well_formed(patch_of(changes[i])));
  }
}

}  // namespace
}  // namespace patchfs
