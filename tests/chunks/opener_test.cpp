#include <catch2/catch.hpp>

#include <thread>

#include "chunks/disk_segments.h"
#include "chunks/memory_segments.h"
#include "store/memory_database.h"
#include "tests/chunks/rig.h"
#include "tests/store/scratch.h"

namespace patchfs {
namespace {

constexpr int kChunks = 200;
constexpr ChunkTuning kTuning{.segment_bytes = 64 * kKiB, .cache_bytes = 64 * kKiB};

void fill(Rig& rig) {
  for (int i = 0; i < kChunks; ++i) rig.keep(plain(i));
  rig.commit();
}

struct Ahead {
  Ahead() { fill(rig); }

  void open(int number, std::uint32_t bytes = kPlainBytes) {
    REQUIRE(rig->open_ahead(id_of(number), bytes, UINT64_MAX));
    rig->start_opening();
  }
  void run_tasks() {
    for (const auto& task : std::exchange(tasks, {})) task();
  }

  MemoryDatabase database;
  MemorySegments segments;
  std::vector<std::function<void()>> tasks;
  Rig rig{database, segments, kTuning, &test_key(),
          [this](std::function<void()> task) { tasks.push_back(std::move(task)); }};
};

TEST_CASE_METHOD(Ahead, "a chunk that was opened ahead is read without the disk") {
  open(0);
  run_tasks();
  segments.lose(kFirst);
  CHECK(rig.reads(plain(0)));
  CHECK_FALSE(rig.reads(plain(1)));
}

TEST_CASE_METHOD(Ahead, "a reader does not wait for a task that has not begun") {
  open(0);
  CHECK(rig.reads(plain(0)));
  CHECK(rig->unprepared_reads() == 0);
}

TEST_CASE_METHOD(Ahead, "damage that is met ahead counts only when the chunk is read") {
  const std::size_t at = GENERATE(0, 10, 500);  // In its length, its id or its box.
  segments.flip_bit(kFirst, 8 * (kSegmentHeaderBytes + at));
  open(0);
  run_tasks();
  CHECK(rig->holds(id_of(0)));
  CHECK_FALSE(rig.reads(plain(0)));
  CHECK(rig->is_missing(id_of(0)));
}

TEST_CASE_METHOD(Ahead, "damage to a checksum alone is left for a check to find") {
  segments.flip_bit(kFirst, 8 * (kSegmentHeaderBytes + rig->contents(kFirst).front().bytes) - 1);
  open(0);
  CHECK(rig.reads(plain(0)));
  CHECK(rig->check(std::nullopt, kChunks).damaged == 1);
}

TEST_CASE_METHOD(Ahead, "a chunk that moves before its task runs is read from its new place") {
  open(0);
  for (int i = 1; i < kChunks; ++i) rig->release(id_of(i));
  rig.settle();
  REQUIRE_FALSE(segments.size(kFirst));
  run_tasks();
  CHECK(rig.reads(plain(0)));
  CHECK(rig->usage().missing_chunks == 0);
}

TEST_CASE_METHOD(Ahead, "what is opened ahead is bounded, and given up if no one reads it") {
  open(0);
  CHECK_FALSE(rig->open_ahead(id_of(1), kPlainBytes, kPlainBytes));
  for (int i = 2; i < kChunks; ++i) REQUIRE(rig.reads(plain(i)));
  CHECK_FALSE(rig->is_open(id_of(0)));
  CHECK(rig->open_ahead(id_of(1), kPlainBytes, kPlainBytes));
}

TEST_CASE_METHOD(Ahead, "a chunk of which little is wanted is not kept ahead") {
  open(0, 1);
  run_tasks();
  CHECK(rig.reads(plain(0)));
  CHECK(rig->unprepared_reads() == 1);
}

TEST_CASE("readers race the threads that open ahead, and get the right bytes") {
  const ScratchDirectory scratch;
  MemoryDatabase database;
  const auto segments = DiskSegments::open(scratch / "segments").value();
  std::vector<std::jthread> threads;
  Rig rig(database, *segments, kTuning, &test_key(),
          [&](std::function<void()> task) { threads.emplace_back(std::move(task)); });
  fill(rig);
  constexpr int kLead = 4;
  for (int i = 0; i < kChunks; ++i) {
    REQUIRE(rig->open_ahead(id_of((i + kLead) % kChunks), kPlainBytes, UINT64_MAX));
    rig->start_opening();
    REQUIRE(rig.reads(plain(i)));
  }
  CHECK(rig->unprepared_reads() == kLead);
}

}  // namespace
}  // namespace patchfs
