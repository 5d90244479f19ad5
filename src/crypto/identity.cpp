#include "crypto/identity.h"

#include <sodium.h>

#include "crypto/hash.h"
#include "crypto/subkey.h"

namespace patchfs {

void init_crypto() { PATCHFS_ASSERT(sodium_init() != -1); }

Secret random_secret() {
  Secret secret{};
  randombytes_buf(secret.data(), secret.size());
  return secret;
}

TransportKeys TransportKeys::from_seed(const Secret& seed) {
  TransportKeys keys{};
  crypto_box_seed_keypair(keys.public_key.data(), keys.secret_key.data(), seed.data());
  return keys;
}

Identity::Identity(const Secret& seed)
    : transport_(TransportKeys::from_seed(subkey(seed, Purpose::transport))) {
  crypto_sign_seed_keypair(signing_key_.data(), signing_secret_.data(),
                           subkey(seed, Purpose::signing).data());
  id_ = node_id_of(signing_key_);
}

Signature Identity::sign(ByteView message) const {
  Signature signature{};
  crypto_sign_detached(signature.data(), nullptr, raw(message), message.size(),
                       signing_secret_.data());
  return signature;
}

NodeId node_id_of(const PublicKey& signing_key) {
  return key_part<NodeId>(view(chain({}, view(signing_key))));
}

bool is_signed_by(const PublicKey& signing_key, ByteView message, const Signature& signature) {
  return crypto_sign_verify_detached(signature.data(), raw(message), message.size(),
                                     signing_key.data()) == 0;
}

}  // namespace patchfs
