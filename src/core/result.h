// Errors. What a user, a disk or a peer can cause is a Result. What only our own bug can cause
// fails PATCHFS_ASSERT, in release builds too.
#pragma once

#include <fmt/core.h>
#include <tl/expected.hpp>

#include <stdexcept>
#include <string>
#include <system_error>
#include <utility>

namespace patchfs {

struct Error {
  std::errc code;    // The mount replies with this.
  std::string what;  // For a person: the cause, then on a line of its own the remedy.
};

template <class T>
using Result = tl::expected<T, Error>;

[[nodiscard]] inline tl::unexpected<Error> fail(Error error) {
  return tl::make_unexpected(std::move(error));
}

[[nodiscard]] inline tl::unexpected<Error> fail(std::errc code) { return fail(Error{code, {}}); }

template <class... Args>
[[nodiscard]] tl::unexpected<Error> fail(std::errc code, fmt::format_string<Args...> format,
                                         Args&&... args) {
  return fail(Error{code, fmt::format(format, std::forward<Args>(args)...)});
}

// "`doing`: " and the text of errno.
[[nodiscard]] tl::unexpected<Error> fail_errno(std::string_view doing);

// The one exception of our own: the metadata store returned what we never wrote. No caller can go
// on from there, so it unwinds to main.
class StoreDamaged : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

[[noreturn]] void assertion_failed(const char* condition, const char* file, int line);

}  // namespace patchfs

#define PATCHFS_ASSERT(condition) \
  ((condition) ? void() : ::patchfs::assertion_failed(#condition, __FILE__, __LINE__))

// Returns from the enclosing function with the error of `result`, if it has one.
#define PATCHFS_TRY(result)                                   \
  do {                                                        \
    if (const auto& patchfs_tried = (result); !patchfs_tried) \
      return ::patchfs::fail(patchfs_tried.error());          \
  } while (false)
