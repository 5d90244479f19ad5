#include "sync/fetcher.h"

#include <catch2/catch.hpp>

#include "chunks/memory_segments.h"
#include "store/memory_database.h"
#include "tests/chunks/rig.h"

namespace patchfs {
namespace {

using namespace std::chrono_literals;

TEST_CASE("a request that is lost is repeated, however many later ones are answered") {
  MemoryDatabase database;
  MemorySegments segments;
  Rig rig(database, segments, {});
  Fetcher fetcher(*rig.operator->(), {});
  const std::array sources{Fetcher::Source{.node = NodeId{1}, .stream = 1}};
  const ChunkId lost{1};
  const ChunkId other{2};
  std::size_t requests = 0;
  fetcher.hurry(lost);
  for (Instant now; now < Instant(8s); now += 1s) {
    for (const auto& [node, want] : fetcher.plan(sources, true, now)) {
      requests += std::ranges::count(want.chunks, lost);
    }
    fetcher.arrived(other, now);
    fetcher.hurry(other);
  }
  CHECK(requests == 2);
}

}  // namespace
}  // namespace patchfs
