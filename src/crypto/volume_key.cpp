#include "crypto/volume_key.h"

#include <sodium.h>

#include "crypto/bulk.h"
#include "crypto/subkey.h"

namespace patchfs {
namespace {

using bulk::Nonce;

constexpr std::uint8_t kKeyNumber = 0;
constexpr std::size_t kMaxNameBytes = 255;
constexpr std::size_t kNameBlockBytes = 32;

static_assert(kSealedHeaderBytes == sizeof(kKeyNumber) + sizeof(Nonce));
static_assert(kSealingOverheadBytes == kSealedHeaderBytes + bulk::kTagBytes);
static_assert(kSealingOverheadBytes + kMaxNameBytes + 1 <= kMaxSealedNameBytes);

Nonce hashed_nonce(const Secret& key, ByteView bytes) {
  Nonce hash{};
  crypto_generichash(hash.data(), hash.size(), raw(bytes), bytes.size(), key.data(), key.size());
  return hash;
}

Nonce nonce_of(ByteView sealed) { return key_part<Nonce>(sealed, sizeof(kKeyNumber)); }

void encrypt(const Secret& key, const Nonce& nonce, ByteView plain, ByteView context, Bytes& out) {
  out.reserve(out.size() + kSealingOverheadBytes + plain.size());
  put(out, kKeyNumber);
  put(out, nonce);
  bulk::encrypt(key, nonce, plain, context, out);
}

std::optional<Bytes> decrypt(const Secret& key, ByteView sealed, ByteView context) {
  if (sealed.size() < kSealingOverheadBytes || key_part<std::uint8_t>(sealed) != kKeyNumber) {
    return std::nullopt;
  }
  return bulk::decrypt(key, nonce_of(sealed), sealed.substr(kSealedHeaderBytes), context);
}

}  // namespace

VolumeKey::VolumeKey(const Secret& secret)
    : secret_(secret),
      name_nonce_key_(subkey(secret, Purpose::name_nonces)),
      name_key_(subkey(secret, Purpose::names)),
      data_key_(subkey(secret, Purpose::data)),
      chunk_id_key_(subkey(secret, Purpose::chunk_ids)),
      chunker_seed_(subkey(secret, Purpose::chunker)) {}

Bytes VolumeKey::seal_name(ByteView name) const {
  PATCHFS_ASSERT(name.size() <= kMaxNameBytes);
  Fixed<kMaxNameBytes + 1> block{};
  std::copy_n(raw(name), name.size(), block.begin());
  std::size_t length = 0;
  PATCHFS_ASSERT(sodium_pad(&length, block.data(), name.size(), kNameBlockBytes, block.size()) ==
                 0);
  const ByteView padded = view(block).substr(0, length);
  Bytes sealed;
  encrypt(name_key_, hashed_nonce(name_nonce_key_, padded), padded, {}, sealed);
  return sealed;
}

std::optional<Bytes> VolumeKey::open_name(ByteView sealed) const {
  std::optional<Bytes> name = decrypt(name_key_, sealed, {});
  // With any other nonce or padding, one name could stand twice in a directory.
  if (!name || name->size() % kNameBlockBytes != 0 || name->size() > kMaxNameBytes + 1 ||
      hashed_nonce(name_nonce_key_, *name) != nonce_of(sealed)) {
    return std::nullopt;
  }
  std::size_t length = 0;
  if (sodium_unpad(&length, raw(*name), name->size(), kNameBlockBytes) != 0) return std::nullopt;
  name->resize(length);
  return name;
}

Bytes VolumeKey::seal(ByteView plain, ByteView context) const {
  Bytes sealed;
  seal_onto(sealed, plain, context);
  return sealed;
}

void VolumeKey::seal_onto(Bytes& out, ByteView plain, ByteView context) const {
  Nonce nonce{};
  randombytes_buf(nonce.data(), nonce.size());
  encrypt(data_key_, nonce, plain, context, out);
}

std::optional<Bytes> VolumeKey::open(ByteView sealed, ByteView context) const {
  return decrypt(data_key_, sealed, context);
}

ChunkId VolumeKey::chunk_id(ByteView plain) const {
  ChunkNamer namer = chunk_namer();
  namer.add(plain);
  return namer.finish();
}

}  // namespace patchfs
