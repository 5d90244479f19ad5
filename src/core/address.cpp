#include "core/address.h"

#include <arpa/inet.h>
#include <netdb.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <memory>

#include "core/units.h"

namespace patchfs {
namespace {

bool is_ip(int family, const std::string& host) {
  in6_addr ignored{};
  return host.find('\0') == std::string::npos && inet_pton(family, host.c_str(), &ignored) == 1;
}

bool is_name(std::string_view host) {
  constexpr std::size_t kMaxNameBytes = 253;
  const auto allowed = [](char c) {
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || c == '-' ||
           c == '_' || c == '.';
  };
  return !host.empty() && host.size() <= kMaxNameBytes && std::ranges::all_of(host, allowed) &&
         !host.starts_with('.') && !host.starts_with('-') &&
         host.find("..") == std::string_view::npos;
}

// A link-local address ends in its interface: fe80::1%eth0.
bool is_ipv6(const std::string& host) {
  const std::size_t percent = host.find('%');
  return is_ip(AF_INET6, host.substr(0, percent)) &&
         (percent == std::string::npos || is_name(host.substr(percent + 1)));
}

}  // namespace

bool Address::is_numeric() const { return is_ip(AF_INET, host) || is_ipv6(host); }

bool Address::is_wildcard() const {
  return is_numeric() && host.find_first_not_of("0.:") == std::string::npos;
}

std::string Address::text() const {
  if (host.find(':') == std::string::npos) return fmt::format("{}:{}", host, port);
  return fmt::format("[{}]:{}", host, port);
}

Result<Address> parse_address(std::string_view text) {
  const auto refuse = [text](std::string_view cause) {
    return fail(std::errc::invalid_argument,
                "\"{}\" is not an address: {}\n"
                "Write HOST:PORT, such as 192.0.2.1:7000, [2001:db8::1]:7000 or example.com:7000.",
                printable(text), cause);
  };
  const std::size_t colon = text.rfind(':');
  if (colon == std::string_view::npos || text.ends_with(']')) return refuse("it has no port");

  Address address{.host = std::string(text.substr(0, colon))};
  std::string& host = address.host;
  if (host.empty() || host == "*") return refuse("it has no host (0.0.0.0 listens on all)");
  if (host.starts_with('[') && host.ends_with(']')) {
    host = host.substr(1, host.size() - 2);
    if (!is_ipv6(host)) return refuse("the brackets do not hold an IPv6 address");
  } else if (is_ipv6(host) || is_ipv6(std::string(text))) {
    return refuse("an IPv6 address needs brackets");
  } else if (host.find_first_not_of("0123456789.") == std::string::npos) {
    if (!is_ip(AF_INET, host)) return refuse("an IPv4 address is four numbers up to 255");
  } else if (!is_name(host)) {
    return refuse("its host is not a valid name");
  }

  const char* const end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(text.data() + colon + 1, end, address.port);
  if (error != std::errc{} || stop != end || address.port == 0) {
    return refuse("its port is not a number from 1 to 65535");
  }
  return address;
}

Result<std::vector<Address>> resolve(const Address& address) {
  const auto refuse = [&address](int code) {
    return fail(std::errc::host_unreachable,
                "cannot resolve {}: {}\nCheck the name, or give an IP address.",
                printable(address.host), gai_strerror(code));
  };
  const addrinfo hints{.ai_socktype = SOCK_STREAM};
  addrinfo* first = nullptr;
  if (const int code = getaddrinfo(address.host.c_str(), nullptr, &hints, &first); code != 0) {
    return refuse(code);
  }
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owner(first, freeaddrinfo);

  std::vector<Address> found;
  for (const addrinfo* entry = first; entry != nullptr; entry = entry->ai_next) {
    std::array<char, NI_MAXHOST> host{};
    const int code = getnameinfo(entry->ai_addr, entry->ai_addrlen, host.data(), host.size(),
                                 nullptr, 0, NI_NUMERICHOST);
    if (code != 0) return refuse(code);
    found.push_back({host.data(), address.port});
  }
  return found;
}

tl::unexpected<Error> fail_to_listen(const Address& address, int code) {
  const char* remedy = "Give an address of this machine, or 0.0.0.0 for all of them.";
  if (code == EADDRINUSE) remedy = "Stop the program that has the port, or choose another port.";
  if (code == EACCES) remedy = "Choose a port above 1023.";
  // ZeroMQ says this of an address that no interface has.
  if (code == ENODEV) code = EADDRNOTAVAIL;
  return fail(static_cast<std::errc>(code), "cannot listen on {}: {}\n{}", address.text(),
              std::generic_category().message(code), remedy);
}

}  // namespace patchfs
