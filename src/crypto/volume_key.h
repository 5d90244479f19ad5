// The volume's key, and all that it seals. Safe to use from any thread.
#pragma once

#include <cstdint>
#include <optional>

#include "core/bytes.h"
#include "core/ids.h"
#include "crypto/bulk.h"
#include "crypto/identity.h"

namespace patchfs {

// Sealed bytes start with one byte that names their key, so that keys can be rotated, and then
// their 24-byte nonce. In a sealed name the nonce is a keyed hash of the name.
constexpr std::size_t kSealedHeaderBytes = 25;
constexpr std::size_t kSealingOverheadBytes = kSealedHeaderBytes + 16;  // With the tag.
constexpr std::size_t kMaxSealedNameBytes = 320;

// Gives the ids of chunks whose plain bytes come in parts. One is for one thread.
class ChunkNamer {
 public:
  explicit ChunkNamer(const Secret& key) : hasher_(key) {}

  void add(ByteView plain) { hasher_.add(plain); }
  ChunkId finish() { return key_part<ChunkId>(view(hasher_.finish())); }  // And starts anew.

 private:
  bulk::Hasher hasher_;
};

class VolumeKey {
 public:
  explicit VolumeKey(const Secret& secret);

  [[nodiscard]] const Secret& secret() const { return secret_; }

  // Equal names give equal bytes, so that a node without the key can compare them.
  // Requires: at most 255 bytes.
  [[nodiscard]] Bytes seal_name(ByteView name) const;
  [[nodiscard]] std::optional<Bytes> open_name(ByteView sealed) const;

  // With a random nonce. Opening needs the same `context`.
  [[nodiscard]] Bytes seal(ByteView plain, ByteView context = {}) const;
  void seal_onto(Bytes& out, ByteView plain, ByteView context) const;
  [[nodiscard]] std::optional<Bytes> open(ByteView sealed, ByteView context = {}) const;

  [[nodiscard]] ChunkId chunk_id(ByteView plain) const;
  [[nodiscard]] ChunkNamer chunk_namer() const { return ChunkNamer(chunk_id_key_); }
  [[nodiscard]] const Secret& chunker_seed() const { return chunker_seed_; }

 private:
  Secret secret_;
  Secret name_nonce_key_{};
  Secret name_key_{};
  Secret data_key_{};
  Secret chunk_id_key_{};
  Secret chunker_seed_{};
};

}  // namespace patchfs
