#include <sodium.h>
#include <catch2/catch.hpp>

#include <set>

#include "crypto/bulk.h"
#include "crypto/hash.h"
#include "crypto/identity.h"
#include "crypto/subkey.h"
#include "crypto/volume_key.h"

namespace patchfs {
namespace {

struct Keys {
  Keys() { init_crypto(); }
  VolumeKey key{Secret{1}};
  VolumeKey other{Secret{2}};
};

Bytes with_bit_flipped(Bytes bytes, std::size_t bit) {
  raw(bytes)[bit / 8] ^= static_cast<std::uint8_t>(1 << bit % 8);
  return bytes;
}

TEST_CASE_METHOD(Keys, "names of every length seal alike each time, and open") {
  std::set<std::size_t> lengths;
  Bytes name;
  for (; name.size() <= 255; name += name.size() % 2 == 0 ? '\x80' : '\0') {  // As padding looks.
    const Bytes sealed = key.seal_name(name);
    REQUIRE(sealed == key.seal_name(name));
    REQUIRE(sealed.size() <= kMaxSealedNameBytes);
    REQUIRE(key.open_name(sealed) == name);
    REQUIRE_FALSE(other.open_name(sealed));
    lengths.insert(sealed.size());
  }
  CHECK(lengths.size() == 8);
}

TEST_CASE_METHOD(Keys, "a name with another nonce does not open") {
  const Bytes padded = Bytes("a\x80") + Bytes(30, '\0');
  const auto seal_with = [&](Bytes header) {
    header.resize(kSealingOverheadBytes + padded.size());
    crypto_aead_xchacha20poly1305_ietf_encrypt(
        raw(header) + kSealedHeaderBytes, nullptr, raw(padded), padded.size(), nullptr, 0, nullptr,
        raw(header) + 1, subkey(key.secret(), Purpose::names).data());
    return header;
  };
  const Bytes header = key.seal_name("a").substr(0, kSealedHeaderBytes);
  CHECK(key.open_name(seal_with(header)) == "a");
  CHECK_FALSE(key.open_name(seal_with(with_bit_flipped(header, 20))));
}

TEST_CASE_METHOD(Keys, "sealed data opens only with its key and context") {
  const Bytes sealed = key.seal("the plan", "context");
  CHECK(sealed.find("the plan") == Bytes::npos);
  CHECK(sealed != key.seal("the plan", "context"));
  CHECK(key.open(sealed, "context") == "the plan");
  CHECK(key.open(key.seal("")) == "");
  CHECK_FALSE(key.open(sealed));
  CHECK_FALSE(other.open(sealed, "context"));
  CHECK_FALSE(key.open(key.seal_name("a")));
}

TEST_CASE_METHOD(Keys, "no flipped bit and no cut goes unnoticed") {
  const Bytes name = key.seal_name("plan.txt");
  const Bytes data = key.seal(Bytes(32, 'x'));
  REQUIRE(name.size() == data.size());
  for (std::size_t bit = 0; bit < 8 * name.size(); ++bit) {
    REQUIRE_FALSE(key.open_name(with_bit_flipped(name, bit)));
    REQUIRE_FALSE(key.open(with_bit_flipped(data, bit)));
    REQUIRE_FALSE(key.open_name(name.substr(0, bit / 8)));
    REQUIRE_FALSE(key.open(data.substr(0, bit / 8)));
  }
}

TEST_CASE_METHOD(Keys, "the bulk primitives give what libsodium's do") {
  Bytes plain(GENERATE(0, 1, 63, 64, 129, 4096, 300'001), '\0');
  randombytes_buf_deterministic(plain.data(), plain.size(), Secret{1}.data());
  const Bytes context(GENERATE(0, 17), 'c');
  const auto secret = key_part<Secret>("the thirty-two bytes of a secret");
  const auto nonce = key_part<bulk::Nonce>("twenty-four nonce bytes.");

  bulk::Hash hash{};
  crypto_auth_hmacsha256(hash.data(), raw(plain), plain.size(), secret.data());
  bulk::Hasher hasher(secret);
  for (const std::size_t cut : {plain.size(), plain.size() / 3}) {
    hasher.add(ByteView(plain).substr(0, cut));
    hasher.add(ByteView(plain).substr(cut));
    CHECK(hasher.finish() == hash);
  }

  Bytes expected(plain.size() + bulk::kTagBytes, '\0');
  crypto_aead_xchacha20poly1305_ietf_encrypt(raw(expected), nullptr, raw(plain), plain.size(),
                                             raw(context), context.size(), nullptr, nonce.data(),
                                             secret.data());
  Bytes cipher;
  bulk::encrypt(secret, nonce, plain, context, cipher);
  CHECK(cipher == expected);
  CHECK(bulk::decrypt(secret, nonce, expected, context) == plain);
}

TEST_CASE_METHOD(Keys, "a signature holds for one signer and one message") {
  const Identity oslo(Secret{1});
  const Identity lima(random_secret());
  const Signature signature = oslo.sign("promise");
  CHECK(is_signed_by(oslo.signing_key(), "promise", signature));
  CHECK_FALSE(is_signed_by(oslo.signing_key(), "promisE", signature));
  CHECK_FALSE(is_signed_by(lima.signing_key(), "promise", signature));
  CHECK(oslo.id() == node_id_of(oslo.signing_key()));
  CHECK(oslo.id() != lima.id());
}

TEST_CASE_METHOD(Keys, "two nodes' transport keys agree on a secret") {
  const TransportKeys oslo = Identity(Secret{1}).transport();
  const TransportKeys lima = Identity(Secret{2}).transport();
  Secret at_oslo{};
  Secret at_lima{};
  REQUIRE(crypto_scalarmult(at_oslo.data(), oslo.secret_key.data(), lima.public_key.data()) == 0);
  REQUIRE(crypto_scalarmult(at_lima.data(), lima.secret_key.data(), oslo.public_key.data()) == 0);
  CHECK(at_oslo == at_lima);
  CHECK(oslo.public_key != lima.public_key);
}

// The BLAKE2b and HMAC values come from Python's hashlib. A change to any is a change of format.
TEST_CASE_METHOD(Keys, "hashes and subkeys are those of the format") {
  CHECK(hex(view(chain(Digest{1}, "patch"))) ==
        "23126ba80c4e8f259d71c09d74ac57d601cf28d48fd11ce3c5fde41d99f9545c");
  CHECK(hex(view(key.chunker_seed())) ==
        "914df71a8dfc7e3f624575177ceeb164eceb5706860d4aeabd3d1f763f23a1d8");
  CHECK(hex(view(key.chunk_id("chunk"))) == "4aebc5cff0936b42e279a7c0eacc9980");
  CHECK(hex(key.seal_name("a").substr(0, kSealedHeaderBytes)) ==
        "00d399e61827258a4afc6051b64e31fd057b1b7102e882a4a7");
  CHECK(checksum("") == 0x2d06800538d394c2);
  CHECK(checksum("a", 1) != checksum("a", 2));
}

}  // namespace
}  // namespace patchfs
