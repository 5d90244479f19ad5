#include "crypto/hash.h"

#include <sodium.h>
#define XXH_INLINE_ALL  // Several times as fast as the shared library.
#include <xxhash.h>

namespace patchfs {

Digest chain(const Digest& previous, ByteView bytes) {
  Digest digest{};
  crypto_generichash_state state;
  crypto_generichash_init(&state, nullptr, 0, digest.size());
  crypto_generichash_update(&state, previous.data(), previous.size());
  crypto_generichash_update(&state, raw(bytes), bytes.size());
  crypto_generichash_final(&state, digest.data(), digest.size());
  return digest;
}

std::uint64_t checksum(ByteView bytes, std::uint64_t seed) {
  return XXH3_64bits_withSeed(bytes.data(), bytes.size(), seed);
}

}  // namespace patchfs
