// The fuzz targets on seeded inputs, and on those that once found a bug.
#include <catch2/catch.hpp>
#include <filesystem>
#include <fstream>
#include <random>

#include "crypto/identity.h"
#include "tests/fuzz/targets.h"

namespace patchfs::fuzz {
namespace {

constexpr unsigned kSeeds = 300;

// Zero is the usual choice, and a likely edge.
Bytes mutated(Bytes bytes, std::mt19937& random) {
  for (unsigned edits = 1U << random() % 8; edits > 0; --edits) {
    const std::size_t at = random() % (bytes.size() + 1);
    const std::size_t removed = random() % 2;
    const std::size_t added = random() % 2;
    bytes.replace(at, removed, added, random() % 4 == 0 ? '\0' : static_cast<char>(random()));
  }
  return bytes;
}

TEST_CASE("no mutation of an example breaks a target") {
  init_crypto();
  const Target target = GENERATE(from_range(kTargets));
  const std::vector<Bytes> examples = target.examples();
  for (unsigned seed = 0; seed < kSeeds; ++seed) {
    std::mt19937 random(seed);
    const Bytes input = mutated(examples[seed % examples.size()], random);
    CAPTURE(target.name, seed);
    REQUIRE_NOTHROW(target.run(input));
  }
}

TEST_CASE("an input that once found a bug finds none") {
  init_crypto();
  for (const auto& file : std::filesystem::directory_iterator(PATCHFS_FINDINGS)) {
    const std::string name = file.path().filename();
    CAPTURE(name);
    const auto* target = std::ranges::find(kTargets, name.substr(0, name.find('-')), &Target::name);
    REQUIRE(target != kTargets.end());
    std::ifstream stream(file.path());
    REQUIRE_NOTHROW(target->run(Bytes(std::istreambuf_iterator(stream), {})));
  }
}

}  // namespace
}  // namespace patchfs::fuzz
