#include "core/bytes.h"

namespace patchfs {

std::string hex(ByteView bytes) {
  std::string text;
  for (const char byte : bytes) text += fmt::format("{:02x}", static_cast<std::uint8_t>(byte));
  return text;
}

Bytes just_after(ByteView key) { return make_key(key, std::uint8_t{0}); }

Bytes end_of_prefix(ByteView prefix) {
  Bytes end(prefix.substr(0, prefix.find_last_not_of('\xff') + 1));
  if (!end.empty()) end.back() = static_cast<char>(static_cast<std::uint8_t>(end.back()) + 1);
  return end;
}

}  // namespace patchfs
