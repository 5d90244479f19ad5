// An invitation to join a volume, as an operator carries it to the new node.
#pragma once

#include <string>

#include "core/ids.h"
#include "core/result.h"
#include "crypto/identity.h"

namespace patchfs {

struct Token {
  Secret secret{};      // The seed of the transport keys with which the newcomer knocks.
  PublicKey sponsor{};  // Its transport key.
  std::string address;  // The sponsor's.
};

// One word of letters and digits, with a version and a checksum.
std::string to_text(const Token& token);
// Ignores blanks and line ends.
Result<Token> parse_token(std::string_view text);

}  // namespace patchfs
