#include "tree/extents.h"

#include <catch2/catch.hpp>
#include <map>
#include <random>

#include "crypto/volume_key.h"
#include "tree/apply.h"
#include "tree/graves.h"

namespace patchfs {
namespace {

// One file whose tiny payloads are not sealed, since `apply` never opens them.
struct Edited {
  Edited() { version = inode = add(Create{Place{kRoot, Bytes(kSealedHeaderBytes, 'f')}, S_IFREG}); }

  Id add(Change change) {
    ++patches;
    const Patch patch{{1, patches}, {0, patches, NodeId{1}}, {}, {}, {}, std::move(change)};
    REQUIRE(is_well_formed(patch));
    apply(patch, tree);
    return patch.id;
  }

  void write(std::uint64_t offset, std::uint64_t length, Extents extents, std::uint64_t size,
             bool scattered = false) {
    const Saw saw{version, load<Version>(tree, version).appends};
    version = add(Write{inode, saw, offset, length, std::move(extents), size, scattered});
  }

  [[nodiscard]] Bytes read(Id id) const {
    const auto content = load<Version>(tree, id);
    Bytes bytes(content.size, '\0');
    const Extents extents = content_of(tree, content);
    for (const Extent& extent : extents) {
      bytes.replace(extent.at, extent.length, extent.tiny, extent.skip, extent.length);
    }
    CHECK(total_length(extents) == content.filled);
    return bytes;
  }

  MemoryTree tree;
  std::uint64_t patches = 0;
  Id inode;
  Id version;
};

TEST_CASE("every replaced version can be rebuilt, with its appends") {
  std::mt19937 random(GENERATE(range(0, 40)));
  Edited file;
  Bytes now;
  std::map<Id, Bytes> history;
  for (int step = 0; step < 40; ++step) {
    const std::uint64_t offset = random() % 30;
    const Bytes bytes(1 + random() % 12, static_cast<char>('0' + step));
    const auto length = static_cast<std::uint32_t>(bytes.size());
    switch (random() % 6) {
      case 0:
        now.resize(offset / 2 * (random() % 4));
        file.write(0, 0, {}, now.size());
        break;
      case 1:
        now += bytes;
        file.add(Append{file.inode, file.version, {{.length = length, .tiny = bytes}}});
        break;
      case 2:
        now.resize(std::max(now.size(), offset + length));
        now.replace(offset, length, length, '\0');
        file.write(offset, length, {}, now.size());
        break;
      case 3: {
        const std::uint64_t second = offset + length + random() % 20;
        now.resize(std::max(now.size(), second + length));
        now.replace(offset, length, bytes).replace(second, length, bytes);
        file.write(offset, second + length - offset,
                   {{.at = offset, .length = length, .tiny = bytes},
                    {.at = second, .length = length, .tiny = bytes}},
                   now.size(), true);
        break;
      }
      default:
        now.resize(std::max(now.size(), offset + length));
        now.replace(offset, length, bytes);
        file.write(offset, length, {{.at = offset, .length = length, .tiny = bytes}}, now.size());
    }
    history[file.version] = now;
  }
  for (const auto& [version, bytes] : history) CHECK(file.read(version) == bytes);

  file.add(Collect{{}, kEndOfTime});
  CHECK(file.read(file.version) == now);
  for (const auto& [version, bytes] : history) {
    CHECK(find<Version>(file.tree, version).has_value() == (version == file.version));
  }
}

TEST_CASE("a huge file is emptied in one step and collected in many") {
  Edited file;
  Extents extents;
  while (extents.size() <= 2 * kMaxCollectedExtents) {
    extents.push_back({.at = extents.size(), .length = 1, .tiny = "x"});
  }
  file.write(0, extents.size(), extents, extents.size());
  const Id huge = file.version;
  file.write(0, 0, {}, 0);
  CHECK(encode(load<Version>(file.tree, huge)).size() < 200);

  const Id map = load<Version>(file.tree, huge).map;
  for (const std::size_t left : {kMaxCollectedExtents + 1, std::size_t{1}, std::size_t{0}}) {
    CHECK(first_grave(file.tree, {}, kEndOfTime));
    file.add(Collect{{}, kEndOfTime});
    CHECK(read_extents(file.tree, map, 0, UINT64_MAX).size() == left);
  }
  CHECK_FALSE(first_grave(file.tree, {}, kEndOfTime));
}

TEST_CASE("extents that overlap in their map are read without overlaps") {
  MemoryTree tree;
  const Id map{1, 1};
  add_extents(tree, map,
              Extents{{.at = 2, .length = 1}, {.at = 4, .length = 2}, {.at = 2, .length = 6}});
  CHECK(read_extents(tree, map, 0, 10) ==
        Extents{{.at = 2, .length = 1}, {.at = 4, .length = 2}, {.at = 6, .length = 2, .skip = 4}});
}

}  // namespace
}  // namespace patchfs
