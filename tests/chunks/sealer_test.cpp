#include <catch2/catch.hpp>

#include <thread>

#include "chunks/memory_segments.h"
#include "chunks/sealed_chunk.h"
#include "store/memory_database.h"
#include "tests/chunks/rig.h"

namespace patchfs {
namespace {

constexpr int kChunks = 150;

Bytes large(int number) { return noise(number, 100 * kKiB); }

TEST_CASE("a commit stores every chunk, whichever thread seals it") {
  enum class Help : std::uint8_t { at_once, meanwhile, too_late };
  const Help help = GENERATE(Help::at_once, Help::meanwhile, Help::too_late);
  std::vector<std::function<void()>> tasks;
  std::vector<std::jthread> threads;
  MemoryDatabase database;
  MemorySegments segments;
  Rig rig(database, segments, {}, &test_key(), [&](const std::function<void()>& task) {
    tasks.push_back(task);
    if (help == Help::at_once) task();
    if (help == Help::meanwhile) threads.emplace_back(task);
  });
  rig.freeze();  // Help is called only while a commit holds up the next.
  for (int i = 0; i < kChunks; ++i) {
    rig.keep(large(i));
    rig->retain(rig->add_sealed(seal_chunk(test_key(), id_of(i), plain(i))).value());
  }

  rig.finish_commit();

  rig.freeze();
  if (GENERATE(false, true)) {
    segments.fail_next(MemorySegments::Call::append, std::errc::io_error);
    REQUIRE_FALSE(rig.write());
  }
  rig.finish_commit();
  CHECK(tasks.size() > 1);
  for (const auto& task : tasks) task();

  rig.restart();
  for (int i = 0; i < kChunks; ++i) CHECK((rig.reads(large(i)) && rig.reads(plain(i))));
}

}  // namespace

}  // namespace patchfs
