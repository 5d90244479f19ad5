// A node's own keys. Safe to use from any thread.
#pragma once

#include "core/bytes.h"
#include "core/ids.h"

namespace patchfs {

using Secret = Fixed<32>;
using Signature = Fixed<64>;

// Call once in each program, before anything else in this folder.
void init_crypto();

Secret random_secret();

// A CURVE key pair.
struct TransportKeys {
  PublicKey public_key;
  Secret secret_key;

  static TransportKeys from_seed(const Secret& seed);
};

// All of a node's keys derive from one secret seed.
class Identity {
 public:
  explicit Identity(const Secret& seed);

  [[nodiscard]] NodeId id() const { return id_; }
  [[nodiscard]] const PublicKey& signing_key() const { return signing_key_; }
  [[nodiscard]] const TransportKeys& transport() const { return transport_; }
  [[nodiscard]] Signature sign(ByteView message) const;

 private:
  NodeId id_{};
  PublicKey signing_key_{};
  Fixed<64> signing_secret_{};
  TransportKeys transport_{};
};

NodeId node_id_of(const PublicKey& signing_key);

bool is_signed_by(const PublicKey& signing_key, ByteView message, const Signature& signature);

}  // namespace patchfs
