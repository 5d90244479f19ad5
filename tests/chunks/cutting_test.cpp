#include <catch2/catch.hpp>

#include <random>
#include <set>

#include "chunks/slicer.h"
#include "tests/chunks/rig.h"

namespace patchfs {
namespace {

std::vector<ByteView> pieces(const Chunker& chunker, ByteView bytes) {
  std::vector<ByteView> found;
  for (; !bytes.empty(); bytes.remove_prefix(found.back().size())) {
    found.push_back(bytes.substr(0, chunker.cut(bytes)));
  }
  return found;
}

TEST_CASE("chunks keep to their bounds and their average") {
  const std::size_t average = GENERATE(16, 1024, 64 * kKiB);
  const Chunker chunker(test_key().chunker_seed(), average);
  const Bytes bytes = noise(1, 200 * average);
  std::vector<ByteView> found = pieces(chunker, bytes);
  CHECK(found.size() > 160);
  CHECK(found.size() < 240);
  found.pop_back();
  for (const ByteView piece : found) {
    REQUIRE((piece.size() >= average / 4 && piece.size() <= 4 * average));
  }
  CHECK(chunker.cut(Bytes(10 * average, '\0')) <= 4 * average);
  CHECK(chunker.cut("abc") == 3);
  CHECK(chunker.cut("") == 0);
}

TEST_CASE("an insertion moves only the boundaries near it, and another seed moves them all") {
  const Bytes before = noise(1, 400 * kKiB);
  const Bytes after = Bytes(before).insert(100 * kKiB, "new");
  const std::vector<ByteView> listed = pieces(Chunker(Secret{1}, 4096), before);
  const std::set<ByteView> known(listed.begin(), listed.end());
  const auto count_new = [&](const Secret& seed) {
    return std::ranges::count_if(pieces(Chunker(seed, 4096), after),
                                 [&](ByteView piece) { return !known.contains(piece); });
  };
  CHECK(count_new(Secret{1}) <= 4);
  CHECK(count_new(Secret{2}) > 80);
}

TEST_CASE("a run gives the same chunks in whatever steps it grows and is taken") {
  const std::size_t average = GENERATE(16, 1024);
  const std::size_t longest_step = GENERATE(1, 100, 10'000);
  std::mt19937 random(longest_step);
  const Bytes bytes = noise(1, 50 * average) + Bytes(12 * average, '\0') + noise(2, 50 * average);
  Slicer slicer(test_key(), average);
  slicer.advance(noise(3, 10 * average));
  slicer.start_anew();

  std::vector<Slicer::Slice> slices;
  std::size_t taken = 0;
  for (std::size_t end = 0; end < bytes.size(); end += 1 + random() % longest_step) {
    const ByteView run = ByteView(bytes).substr(taken, end - taken);
    slicer.advance(run);
    if (random() % 8 != 0) continue;
    for (const Slicer::Slice& slice : slicer.take_ended(run))
      taken += slices.emplace_back(slice).length;
  }
  std::ranges::copy(slicer.take_all(ByteView(bytes).substr(taken)), std::back_inserter(slices));
  CHECK(slicer.take_all("").empty());

  const std::vector<ByteView> due = pieces(Chunker(test_key().chunker_seed(), average), bytes);
  REQUIRE(slices.size() == due.size());
  for (std::size_t i = 0; i < due.size(); ++i) {
    REQUIRE(slices[i].length == due[i].size());
    REQUIRE(slices[i].id == test_key().chunk_id(due[i]));
  }
}

}  // namespace
}  // namespace patchfs
