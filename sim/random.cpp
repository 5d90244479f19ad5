#include "sim/random.h"

#include <sodium.h>

#include "crypto/identity.h"

namespace patchfs::sim {
namespace {

// libsodium's hooks take no argument to carry it.
Random crypto_random(0);

randombytes_implementation seeded{
    .implementation_name = [] { return "seeded"; },
    .random = [] { return static_cast<std::uint32_t>(crypto_random.next()); },
    .buf = [](void* bytes, std::size_t length) { crypto_random.fill(bytes, length); },
};

}  // namespace

std::uint64_t Random::next() {
  std::uint64_t mixed = state_ += 0x9e3779b97f4a7c15;
  mixed = (mixed ^ (mixed >> 30)) * 0xbf58476d1ce4e5b9;
  mixed = (mixed ^ (mixed >> 27)) * 0x94d049bb133111eb;
  return mixed ^ (mixed >> 31);
}

void Random::fill(void* bytes, std::size_t length) {
  std::generate_n(static_cast<std::uint8_t*>(bytes), length,
                  [this] { return static_cast<std::uint8_t>(next()); });
}

void seed_crypto(std::uint64_t seed) {
  randombytes_set_implementation(&seeded);
  init_crypto();
  crypto_random = Random(seed);  // Last, since libsodium draws some bytes when it first starts.
}

}  // namespace patchfs::sim
