// Hashes that need no key.
#pragma once

#include <cstdint>

#include "core/bytes.h"

namespace patchfs {

using Digest = Fixed<32>;

// BLAKE2b of `previous`, then `bytes`: one step of a hash chain.
Digest chain(const Digest& previous, ByteView bytes);

// XXH3. Finds accidents, not forgeries.
std::uint64_t checksum(ByteView bytes, std::uint64_t seed = 0);

}  // namespace patchfs
