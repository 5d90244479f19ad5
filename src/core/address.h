// Where a TCP socket listens or dials.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "core/result.h"

namespace patchfs {

struct Address {
  std::string host;  // A name, or an IPv4 or IPv6 address without brackets.
  std::uint16_t port = 0;

  bool operator==(const Address&) const = default;

  [[nodiscard]] bool is_numeric() const;   // Its host is not a name.
  [[nodiscard]] bool is_wildcard() const;  // 0.0.0.0 or [::]: good to listen on, but not to dial.
  [[nodiscard]] std::string text() const;  // As `parse_address` takes it.
};

// `192.0.2.1:7000`, `[2001:db8::1]:7000` or `oslo.example.com:7000`. Looks nothing up.
Result<Address> parse_address(std::string_view text);

// One or more numeric addresses, the best first. Blocks while it looks a name up.
Result<std::vector<Address>> resolve(const Address& address);

// Why binding to `address` failed with the errno `code`, and what to do about it.
[[nodiscard]] tl::unexpected<Error> fail_to_listen(const Address& address, int code);

}  // namespace patchfs
