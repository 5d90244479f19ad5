// One key for each purpose. Private to this folder.
#pragma once

#include <sodium.h>

#include <cstdint>

#include "crypto/identity.h"

namespace patchfs {

// The numbers are part of the format.
enum class Purpose : std::uint8_t {
  signing = 1,
  transport = 2,
  name_nonces = 3,
  names = 4,
  data = 5,
  chunk_ids = 6,
  chunker = 7,
};

inline Secret subkey(const Secret& secret, Purpose purpose) {
  constexpr ByteView kContext = "patchfs1";
  static_assert(kContext.size() == crypto_kdf_CONTEXTBYTES);
  Secret key{};
  crypto_kdf_derive_from_key(key.data(), key.size(), static_cast<std::uint64_t>(purpose),
                             kContext.data(), secret.data());
  return key;
}

}  // namespace patchfs
