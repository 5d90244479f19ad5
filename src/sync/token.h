// An invitation to join a volume, as an operator carries it to the new node.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/frame.h"
#include "core/result.h"
#include "crypto/identity.h"

namespace patchfs {

struct Token {
  Secret secret{};                   // The seed of the keys with which the newcomer knocks.
  std::vector<Contact> sponsors;     // One, but for a recovery token.
  std::optional<Secret> volume_key;  // Only in a recovery token.

  [[nodiscard]] TransportKeys transport() const { return TransportKeys::from_seed(secret); }
};

// KEY@HOST:PORT, as `sitectl status` shows it.
std::string to_text(const Contact& contact);
Result<Contact> parse_contact(std::string_view text);

// One word of letters and digits, with a version and a checksum.
std::string to_text(const Token& token);
// Ignores blanks and line ends.
Result<Token> parse_token(std::string_view text);

}  // namespace patchfs
