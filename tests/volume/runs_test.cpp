#include <catch2/catch.hpp>

#include <random>

#include "volume/runs.h"

namespace patchfs {
namespace {

TEST_CASE("runs hold exactly the writes that they took") {
  std::mt19937 random(GENERATE(range(0, 50)));
  Bytes expected(100, '.');
  expected[40] = '!';
  Runs runs(40, "!");
  for (char letter = 'a'; letter <= 'z'; ++letter) {
    const Bytes bytes(1 + random() % 8, letter);
    const std::uint64_t offset = random() % 90;
    const bool is_free = expected.substr(offset, bytes.size()) == Bytes(bytes.size(), '.');
    const bool is_taken = runs.add(offset, bytes);
    CHECK((is_taken || !is_free));
    if (is_taken) expected.replace(offset, bytes.size(), bytes);
  }

  Bytes held(100, '.');
  std::uint64_t end = 0;
  for (const Run& run : runs.all()) {
    CHECK(std::exchange(end, run.end()) <= run.offset);
    held.replace(run.offset, run.bytes.size(), run.bytes);
  }
  CHECK(held == expected);
  CHECK(runs.bytes() == held.size() - std::ranges::count(held, '.'));
}

TEST_CASE("only writes that follow each other are a stream") {
  Runs runs(10, "ab");
  REQUIRE(runs.add(12, "cd"));
  CHECK(runs.is_stream());
  REQUIRE(runs.add(GENERATE(0, 9, 13, 15), "e"));
  REQUIRE(runs.add(runs.all().back().end(), "f"));
  CHECK_FALSE(runs.is_stream());
}

TEST_CASE("appends are joined only with each other") {
  Runs appends(std::nullopt, "ab");
  CHECK_FALSE(appends.add(2, "x"));
  REQUIRE(appends.add(std::nullopt, "cd"));
  CHECK(appends.all().front().bytes == "abcd");
  CHECK_FALSE(appends.is_stream());
  CHECK_FALSE(Runs(0, "ab").add(std::nullopt, "x"));
}

}  // namespace

}  // namespace patchfs
