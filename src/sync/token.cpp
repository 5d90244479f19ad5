#include "sync/token.h"

#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>

#include <algorithm>

#include "core/address.h"
#include "crypto/hash.h"

namespace patchfs {
namespace {

// The text is a prefix and then, in hex: the secret, in a recovery token the volume's key, for each
// sponsor its key, the length of its address and the address, and a checksum of the prefix and all
// that.
constexpr std::string_view kPrefix = "patchfs1x";
constexpr std::string_view kRecoveryPrefix = "patchfs1r";
using Length = std::uint16_t;

Bytes checksum_of(std::string_view prefix, ByteView bytes) {
  return make_key(static_cast<std::uint32_t>(checksum(bytes, checksum(prefix))));
}

// Empty if it is not hex.
Bytes from_hex(std::string_view digits) {
  const bool is_hex = digits.size() % 2 == 0 && std::ranges::all_of(digits, absl::ascii_isxdigit);
  return is_hex ? absl::HexStringToBytes(std::string(digits)) : Bytes();
}

std::optional<Token> read_token(std::string_view prefix, ByteView rest) {
  constexpr std::size_t kChecksumBytes = sizeof(std::uint32_t);
  if (rest.size() < 2 * sizeof(Secret) + kChecksumBytes) return std::nullopt;
  const ByteView sum = rest.substr(rest.size() - kChecksumBytes);
  rest.remove_suffix(kChecksumBytes);
  if (sum != checksum_of(prefix, rest)) return std::nullopt;

  Token token;
  take(rest, token.secret);
  if (prefix == kRecoveryPrefix) take(rest, token.volume_key.emplace());
  while (rest.size() > sizeof(PublicKey) + sizeof(Length)) {
    Contact& sponsor = token.sponsors.emplace_back();
    Length length = 0;
    take(rest, sponsor.key);
    take(rest, length);
    if (length > rest.size()) return std::nullopt;
    sponsor.address = rest.substr(0, length);
    rest.remove_prefix(length);
  }
  if (!rest.empty() || (token.sponsors.empty() && !token.volume_key)) return std::nullopt;
  return token;
}

}  // namespace

std::string to_text(const Contact& contact) {
  return hex(view(contact.key)) + '@' + contact.address;
}

Result<Contact> parse_contact(std::string_view text) {
  const std::size_t at = text.find('@');
  const Bytes key = from_hex(text.substr(0, at));
  if (at == std::string_view::npos || key.size() != sizeof(PublicKey)) {
    return fail(std::errc::invalid_argument,
                "it is not KEY@HOST:PORT\nCopy `contact` from `sitectl status DIR --json` there.");
  }
  return parse_address(text.substr(at + 1)).map([&](const Address& address) {
    return Contact{key_part<PublicKey>(key), address.text()};
  });
}

std::string to_text(const Token& token) {
  const std::string_view prefix = token.volume_key ? kRecoveryPrefix : kPrefix;
  Bytes bytes = make_key(token.secret);
  if (token.volume_key) put(bytes, *token.volume_key);
  for (const auto& [key, address] : token.sponsors) {
    put(bytes, make_key(key, static_cast<Length>(address.size()), ByteView(address)));
  }
  return std::string(prefix) + hex(bytes + checksum_of(prefix, bytes));
}

Result<Token> parse_token(std::string_view text) {
  std::string word(text.starts_with("\xef\xbb\xbf") ? text.substr(3) : text);
  std::erase_if(word, absl::ascii_isspace);
  absl::AsciiStrToLower(&word);
  for (const std::string_view prefix : {kPrefix, kRecoveryPrefix}) {
    if (!word.starts_with(prefix)) continue;
    if (auto token = read_token(prefix, from_hex(word.substr(prefix.size())))) return *token;
  }
  return fail(std::errc::invalid_argument,
              "the token is mangled, or comes from another version of PatchFS\n"
              "Copy all of what `sitectl invite` printed. It starts with patchfs1.");
}

}  // namespace patchfs
