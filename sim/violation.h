// How an oracle says that a guarantee was broken.
#pragma once

#include <fmt/core.h>

#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>

namespace patchfs::sim {

// Its text starts with the oracle's name, as docs/simulator.md lists it.
class Violation : public std::runtime_error {
 public:
  template <class... Args>
  Violation(std::string_view oracle, fmt::format_string<Args...> format, Args&&... args)
      : std::runtime_error(
            fmt::format("{}: {}", oracle, fmt::format(format, std::forward<Args>(args)...))) {}
};

}  // namespace patchfs::sim
