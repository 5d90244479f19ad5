#include "sync/token.h"

#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>

#include <algorithm>

#include "crypto/hash.h"

namespace patchfs {
namespace {

// The text is this prefix and then, in hex: secret, sponsor, address, checksum of all before.
constexpr std::string_view kPrefix = "patchfs1x";
constexpr std::size_t kKeyBytes = sizeof(Secret) + sizeof(PublicKey);
constexpr std::size_t kChecksumBytes = sizeof(std::uint32_t);

Bytes checksum_of(ByteView bytes) { return make_key(static_cast<std::uint32_t>(checksum(bytes))); }

}  // namespace

std::string to_text(const Token& token) {
  const Bytes bytes = make_key(token.secret, token.sponsor, ByteView(token.address));
  return std::string(kPrefix) + hex(bytes + checksum_of(bytes));
}

Result<Token> parse_token(std::string_view text) {
  std::string word(text.starts_with("\xef\xbb\xbf") ? text.substr(3) : text);
  std::erase_if(word, absl::ascii_isspace);
  absl::AsciiStrToLower(&word);
  const std::string digits = word.starts_with(kPrefix) ? word.substr(kPrefix.size()) : "";
  if (digits.size() % 2 == 0 && std::ranges::all_of(digits, absl::ascii_isxdigit)) {
    const Bytes bytes = absl::HexStringToBytes(digits);
    const ByteView body = ByteView(bytes).substr(0, bytes.size() - kChecksumBytes);
    if (bytes.size() > kKeyBytes + kChecksumBytes && bytes.ends_with(checksum_of(body))) {
      return Token{key_part<Secret>(body), key_part<PublicKey>(body, sizeof(Secret)),
                   std::string(body.substr(kKeyBytes))};
    }
  }
  return fail(std::errc::invalid_argument,
              "the token is mangled, or comes from another version of PatchFS\n"
              "Copy all of what `sitectl invite` printed. It starts with {}.",
              kPrefix);
}

}  // namespace patchfs
