#include "core/result.h"

#include <cerrno>
#include <cstdio>
#include <cstdlib>

namespace patchfs {

tl::unexpected<Error> fail_errno(std::string_view doing) {
  const int code = errno;
  return fail(static_cast<std::errc>(code), "{}: {}", doing, std::generic_category().message(code));
}

void assertion_failed(const char* condition, const char* file, int line) {
  fmt::print(stderr, "{}:{}: this is a bug in PatchFS: expected {}\n", file, line, condition);
  std::abort();
}

}  // namespace patchfs
