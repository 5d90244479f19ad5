// The two primitives that every byte of file data passes through. They give what libsodium's do,
// but by way of OpenSSL, which is up to three times as fast. Safe to use from any thread.
#pragma once

#include <memory>
#include <optional>

#include "core/bytes.h"
#include "crypto/identity.h"

namespace patchfs::bulk {

using Nonce = Fixed<24>;
using Hash = Fixed<32>;
constexpr std::size_t kTagBytes = 16;

// HMAC-SHA-256, of bytes that come in parts. Where the processor has instructions for it, this is
// twice as fast as BLAKE2b. One is for one thread.
class Hasher {
 public:
  explicit Hasher(const Secret& key);
  ~Hasher();

  void add(ByteView bytes);
  Hash finish();  // And starts anew.

 private:
  struct State;
  std::unique_ptr<State> state_;
};

// XChaCha20-Poly1305. `encrypt` appends the cipher text and the tag to `out`.
void encrypt(const Secret& key, const Nonce& nonce, ByteView plain, ByteView context, Bytes& out);
std::optional<Bytes> decrypt(const Secret& key, const Nonce& nonce, ByteView cipher,
                             ByteView context);

}  // namespace patchfs::bulk
