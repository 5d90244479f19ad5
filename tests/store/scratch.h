// What tests on a real disk need.
#pragma once

#include <sys/resource.h>

#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <string>

#include "core/bytes.h"

namespace patchfs {

class ScratchDirectory {
 public:
  ScratchDirectory() {
    std::string pattern = std::filesystem::temp_directory_path() / "patchfs-test-XXXXXX";
    PATCHFS_ASSERT(mkdtemp(pattern.data()) != nullptr);
    path_ = pattern;
  }
  ScratchDirectory(const ScratchDirectory&) = delete;
  ScratchDirectory& operator=(const ScratchDirectory&) = delete;
  ~ScratchDirectory() { std::filesystem::remove_all(path_); }

  std::filesystem::path operator/(const char* name) const { return path_ / name; }

 private:
  std::filesystem::path path_;
};

// Lowers a limit of this process while it lives. Past RLIMIT_FSIZE, writes fail as on a full disk.
class LoweredLimit {
 public:
  LoweredLimit(int resource, rlim_t limit) : resource_(resource) {
    std::signal(SIGXFSZ, SIG_IGN);
    PATCHFS_ASSERT(getrlimit(resource, &old_) == 0);
    const rlimit lowered{limit, old_.rlim_max};
    PATCHFS_ASSERT(setrlimit(resource, &lowered) == 0);
  }
  LoweredLimit(const LoweredLimit&) = delete;
  LoweredLimit& operator=(const LoweredLimit&) = delete;
  ~LoweredLimit() { setrlimit(resource_, &old_); }

 private:
  int resource_;
  rlimit old_{};
};

inline Bytes contents_of(const std::filesystem::path& path) {
  Bytes bytes(std::filesystem::file_size(path), '\0');
  std::ifstream(path).read(bytes.data(), static_cast<std::streamsize>(bytes.size()));
  return bytes;
}

inline bool is_private(const std::filesystem::path& path) {
  using std::filesystem::perms;
  return (std::filesystem::status(path).permissions() & (perms::group_all | perms::others_all)) ==
         perms::none;
}

}  // namespace patchfs
