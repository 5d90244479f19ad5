// The keys to an object store. No message ever holds them.
#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "core/result.h"

namespace patchfs {

struct Credentials {
  std::string key_id;
  std::string secret;
  std::string session_token;
  std::string region;

  // From the AWS_* variables; or else the file `credentials` in the state directory; or else the
  // file that AWS's own tools read. A file must be closed to other users.
  static Result<Credentials> find(const std::filesystem::path& directory);
  static std::optional<Credentials> from_environment();

  // As in such a file.
  static std::optional<Credentials> parse(const std::string& text,
                                          const std::string& profile = "default");
  [[nodiscard]] std::string text() const;
  [[nodiscard]] Result<void> save(const std::filesystem::path& directory) const;
};

}  // namespace patchfs
