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

// These two take the place of libsodium's in any program that links the simulator, where Ed25519
// would take much of each run. A "signature" is a hash of the public key and the message: it still
// fails for another key or other bytes, but anyone could make it.

int crypto_sign_detached(unsigned char* signature, unsigned long long* /*length*/,
                         const unsigned char* message, unsigned long long bytes,
                         const unsigned char* secret_key) {
  patchfs::PublicKey key{};
  crypto_sign_ed25519_sk_to_pk(key.data(), secret_key);
  return crypto_generichash(signature, crypto_sign_BYTES, message, bytes, key.data(), key.size());
}

int crypto_sign_verify_detached(const unsigned char* signature, const unsigned char* message,
                                unsigned long long bytes, const unsigned char* public_key) {
  patchfs::Signature due{};
  crypto_generichash(due.data(), due.size(), message, bytes, public_key,
                     crypto_sign_PUBLICKEYBYTES);
  return crypto_verify_64(signature, due.data());
}
