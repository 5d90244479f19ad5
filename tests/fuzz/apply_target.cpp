// `apply` over senseless patches, and a Volume over the tree that they leave.
#include "store/store.h"
#include "tests/fuzz/rig.h"
#include "tests/fuzz/strange.h"
#include "tests/fuzz/targets.h"
#include "tree/apply.h"
#include "volume/volume.h"

namespace patchfs::fuzz {
namespace {

constexpr std::size_t kMaxPatches = 64;

void mount(const View& tree) {
  MemoryDatabase database;
  MemorySegments segments;
  const FakeClock clock;
  Store store(database);
  ChunkStore chunks(store.rows(), segments, &volume_key(), {});
  Logs logs(store.rows(), chunks, identity(0), {});
  logs.set({.member = member(0)});
  Queue queue(store.rows(), logs, chunks, {clock, 3}, {});
  tree.scan({}, {}, [&](Row row) {
    PATCHFS_ASSERT(is_well_formed(row));  // Or no newcomer could copy it.
    queue.adopt_row(row);
    return true;
  });
  Volume volume({queue,
                 logs,
                 chunks,
                 volume_key(),
                 clock,
                 [](const ChunkId&) {},
                 store.rows(),
                 {[](NodeId) { return true; }, [] { return true; }}},
                {});
  for (int slices = 0; volume.tick() == clock.now(); ++slices) PATCHFS_ASSERT(slices < 10'000);
  for (const bool edit : {true, false}) tour(volume, edit);
}

}  // namespace

void fuzz_apply(ByteView bytes) {
  Input input(bytes);
  MemoryTree tree;
  apply({.id = {9, 1}, .change = Create{.mode = S_IFDIR}}, tree);
  std::array<Patch, 2> last;
  Stamp highest;
  for (std::size_t count = 0; count < kMaxPatches && !input.empty(); ++count) {
    const std::size_t author = input.below(last.size());
    last[author].stamp = highest;
    Patch patch = strange_patch(input, tree, identity(author + 1).id(), last[author]);
    if (!is_well_formed(patch) || patch.stamp <= highest) continue;
    PATCHFS_ASSERT(decode<Patch>(encode(patch)) == patch);
    apply(patch, tree);
    highest = patch.stamp;
    last[author] = std::move(patch);
  }
  mount(tree);
}

}  // namespace patchfs::fuzz
