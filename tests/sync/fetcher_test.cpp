#include "sync/fetcher.h"

#include <catch2/catch.hpp>

#include "chunks/memory_segments.h"
#include "store/memory_database.h"
#include "tests/chunks/rig.h"

namespace patchfs {
namespace {

using namespace std::chrono_literals;

struct Asker : Clock {
  [[nodiscard]] Instant now() const override { return time; }
  [[nodiscard]] Time wall() const override { return {}; }

  // How many chunks each source is asked for.
  std::map<NodeId, std::size_t> plan() {
    std::map<NodeId, std::size_t> counts;
    for (const auto& [node, want] : fetcher.plan(sources, true)) counts[node] += want.chunks.size();
    return counts;
  }

  Instant time;
  MemoryDatabase database;
  MemorySegments segments;
  Rig rig{database, segments, {}};
  Fetcher fetcher{*rig.operator->(), *this, {}};
  std::vector<Fetcher::Source> sources{{.node = NodeId{1}, .stream = 1}};
};

TEST_CASE_METHOD(Asker,
                 "a request that is lost is repeated, however many later ones are answered") {
  const ChunkId lost{1};
  const ChunkId other{2};
  std::size_t requests = 0;
  fetcher.hurry(lost);
  for (; time < Instant(8s); time += 1s) {
    for (const auto& [node, want] : fetcher.plan(sources, true))
      requests += std::ranges::count(want.chunks, lost);
    fetcher.arrived(other);
    fetcher.hurry(other);
  }
  CHECK(requests == 2);
}

TEST_CASE_METHOD(Asker, "a large fetch is spread over the near servers, and no others") {
  sources.push_back({.node = NodeId{2}, .stream = 1});
  sources.push_back({.node = NodeId{3}, .stream = 1, .tier = Fetcher::Tier::far_server});
  plan();
  std::size_t wanted = 0;
  for (; fetcher.has_room(); ++wanted)
    fetcher.want({static_cast<std::uint8_t>(wanted)}, kUsualChunkBytes);
  REQUIRE(wanted > 2);
  CHECK(plan() == std::map<NodeId, std::size_t>{{NodeId{1}, wanted / 2}, {NodeId{2}, wanted / 2}});
}

TEST_CASE_METHOD(Asker, "a reader goes before a full window, but asks for nothing that is coming") {
  plan();
  for (std::uint8_t number = 0; fetcher.has_room(); ++number)
    fetcher.want({number}, kUsualChunkBytes);
  plan();
  fetcher.hurry({0});
  fetcher.hurry({0, 1});
  const auto wants = fetcher.plan(sources, true);
  REQUIRE(wants.size() == 1);
  CHECK(wants[0].second == Want{{{0, 1}}});
}

TEST_CASE("a window grows while answers are prompt, and shrinks when they queue") {
  Pipe pipe;
  const std::size_t first = pipe.window_bytes();
  pipe.add(first);
  pipe.note_answer(kUsualChunkBytes, 80ms);
  CHECK(pipe.window_bytes() > first);
  for (int answer = 0; answer < 4; ++answer) pipe.note_answer(kUsualChunkBytes, 1s);
  CHECK(pipe.window_bytes() < first);
}

}  // namespace
}  // namespace patchfs
