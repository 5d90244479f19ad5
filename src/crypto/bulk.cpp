#include "crypto/bulk.h"

#include <openssl/core_names.h>
#include <openssl/evp.h>
#include <sodium.h>

#include <memory>

namespace patchfs::bulk {
namespace {

struct Free {
  void operator()(EVP_MAC* mac) const { EVP_MAC_free(mac); }
  void operator()(EVP_MAC_CTX* context) const { EVP_MAC_CTX_free(context); }
  void operator()(EVP_CIPHER* kind) const { EVP_CIPHER_free(kind); }
  void operator()(EVP_CIPHER_CTX* context) const { EVP_CIPHER_CTX_free(context); }
};
template <class T>
using Owned = std::unique_ptr<T, Free>;

void must(int outcome) { PATCHFS_ASSERT(outcome == 1); }

// The default context follows the host's openssl.cnf, which may leave out the cipher.
OSSL_LIB_CTX* library() {
  static OSSL_LIB_CTX* const kOwn = OSSL_LIB_CTX_new();
  return kOwn;
}

Owned<EVP_MAC_CTX> new_hasher() {
  const Owned<EVP_MAC> mac(EVP_MAC_fetch(library(), OSSL_MAC_NAME_HMAC, nullptr));
  PATCHFS_ASSERT(mac != nullptr);
  Owned<EVP_MAC_CTX> hasher(EVP_MAC_CTX_new(mac.get()));
  std::string digest = OSSL_DIGEST_NAME_SHA2_256;
  const std::array settings{
      OSSL_PARAM_construct_utf8_string(OSSL_MAC_PARAM_DIGEST, digest.data(), 0),
      OSSL_PARAM_construct_end()};
  must(EVP_MAC_CTX_set_params(hasher.get(), settings.data()));
  return hasher;
}

Owned<EVP_CIPHER_CTX> new_cipher() {
  const Owned<EVP_CIPHER> kind(EVP_CIPHER_fetch(library(), SN_chacha20_poly1305, nullptr));
  Owned<EVP_CIPHER_CTX> cipher(EVP_CIPHER_CTX_new());
  must(EVP_CipherInit_ex(cipher.get(), kind.get(), nullptr, nullptr, nullptr, 1));
  return cipher;
}

enum class Way : std::uint8_t { decrypt, encrypt };

// All but the tag. XChaCha20 is ChaCha20 under a key that is derived from the start of the nonce.
EVP_CIPHER_CTX* transform(Way way, const Secret& key, const Nonce& nonce, ByteView context,
                          ByteView in, std::uint8_t* out) {
  thread_local const Owned<EVP_CIPHER_CTX> cipher = new_cipher();
  Secret derived{};
  crypto_core_hchacha20(derived.data(), nonce.data(), key.data(), nullptr);
  Fixed<crypto_aead_chacha20poly1305_ietf_NPUBBYTES> rest{};
  std::copy_backward(nonce.begin() + crypto_core_hchacha20_INPUTBYTES, nonce.end(), rest.end());
  must(EVP_CipherInit_ex(cipher.get(), nullptr, nullptr, derived.data(), rest.data(),
                         static_cast<int>(way)));
  const auto feed = [&](ByteView bytes, std::uint8_t* to) {
    int length = 0;
    if (!bytes.empty())
      must(EVP_CipherUpdate(cipher.get(), to, &length, raw(bytes), static_cast<int>(bytes.size())));
  };
  feed(context, nullptr);
  feed(in, out);
  return cipher.get();
}

bool finish(EVP_CIPHER_CTX* cipher) {
  std::uint8_t nothing = 0;
  int length = 0;
  return EVP_CipherFinal_ex(cipher, &nothing, &length) == 1;
}

}  // namespace

struct Hasher::State {
  void start() const { must(EVP_MAC_init(context.get(), key.data(), key.size(), nullptr)); }

  Secret key;
  Owned<EVP_MAC_CTX> context;
};

Hasher::Hasher(const Secret& key) : state_(new State{key, new_hasher()}) { state_->start(); }
Hasher::~Hasher() = default;

void Hasher::add(ByteView bytes) {
  must(EVP_MAC_update(state_->context.get(), raw(bytes), bytes.size()));
}

Hash Hasher::finish() {
  Hash hash{};
  std::size_t length = 0;
  must(EVP_MAC_final(state_->context.get(), hash.data(), &length, hash.size()));
  state_->start();
  return hash;
}

void encrypt(const Secret& key, const Nonce& nonce, ByteView plain, ByteView context, Bytes& out) {
  out.resize(out.size() + plain.size() + kTagBytes);
  std::uint8_t* const tag = raw(out) + out.size() - kTagBytes;
  EVP_CIPHER_CTX* cipher = transform(Way::encrypt, key, nonce, context, plain, tag - plain.size());
  PATCHFS_ASSERT(finish(cipher));
  must(EVP_CIPHER_CTX_ctrl(cipher, EVP_CTRL_AEAD_GET_TAG, kTagBytes, tag));
}

std::optional<Bytes> decrypt(const Secret& key, const Nonce& nonce, ByteView cipher,
                             ByteView context) {
  if (cipher.size() < kTagBytes) return std::nullopt;
  Bytes plain(cipher.size() - kTagBytes, '\0');
  auto tag = key_part<Fixed<kTagBytes>>(cipher, plain.size());
  EVP_CIPHER_CTX* state =
      transform(Way::decrypt, key, nonce, context, cipher.substr(0, plain.size()), raw(plain));
  must(EVP_CIPHER_CTX_ctrl(state, EVP_CTRL_AEAD_SET_TAG, kTagBytes, tag.data()));
  if (!finish(state)) return std::nullopt;
  return plain;
}

}  // namespace patchfs::bulk
