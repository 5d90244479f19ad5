#include "mount/mount_point.h"

#include <fcntl.h>
#include <mntent.h>
#include <spawn.h>
#include <sys/mount.h>
#include <sys/statfs.h>
#include <sys/wait.h>

#include <array>
#include <cerrno>
#include <climits>
#include <string>

#include "core/descriptor.h"

namespace patchfs {
namespace {

namespace fs = std::filesystem;

// Unlike realpath, this asks nothing of a dead mount at the end of the path.
Result<std::string> resolve(const fs::path& path) {
  const Descriptor directory(open(path.c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC));
  std::error_code error(directory ? 0 : errno, std::generic_category());
  if (directory) {
    const fs::path real = fs::read_symlink(fmt::format("/proc/self/fd/{}", directory.get()), error);
    if (!error) return real.string();
  }
  return fail(static_cast<std::errc>(error.value()),
              "cannot mount on {}: {}\nName an empty directory, or make one with mkdir.",
              path.string(), error.message());
}

// The type of the topmost mount on `real_path`, or nothing.
std::string mounted_type(const std::string& real_path) {
  std::string type;
  FILE* table = setmntent("/proc/self/mounts", "re");
  if (table == nullptr) return type;
  mntent entry{};
  std::string line(std::size_t{8} * PATH_MAX, '\0');
  while (getmntent_r(table, &entry, line.data(), static_cast<int>(line.size())) != nullptr) {
    if (real_path == entry.mnt_dir) type = entry.mnt_type;
  }
  endmntent(table);
  return type;
}

// The kernel may answer stat from its cache, but not statfs.
bool is_dead(const std::string& real_path) {
  struct statfs usage{};
  return statfs(real_path.c_str(), &usage) != 0 && (errno == ENOTCONN || errno == ECONNABORTED);
}

bool detach(const std::string& real_path) {
  if (geteuid() == 0) return umount2(real_path.c_str(), MNT_DETACH | UMOUNT_NOFOLLOW) == 0;
  std::array<const char*, 5> words{"fusermount3", "-uz", "--", real_path.c_str(), nullptr};
  pid_t child = 0;
  int status = 0;
  return posix_spawnp(&child, words[0], nullptr, nullptr, const_cast<char**>(words.data()),
                      environ) == 0 &&
         waitpid(child, &status, 0) == child && status == 0;
}

}  // namespace

Result<Shield> prepare_mount_point(const fs::path& path) {
  const Result<std::string> real = resolve(path);
  PATCHFS_TRY(real);

  const std::string ours = fmt::format("fuse.{}", kSubtype);
  const bool was_stale = mounted_type(*real) == ours && is_dead(*real);
  Shield shield = was_stale ? Shield(*real) : Shield();
  if (was_stale && !detach(*real)) {
    return fail(std::errc::device_or_resource_busy,
                "cannot detach the dead mount on {0}\nRun `umount -l {0}` as root.", *real);
  }
  if (const std::string type = mounted_type(*real); !type.empty()) {
    return fail(std::errc::device_or_resource_busy,
                "cannot mount on {}: a filesystem ({}) is already mounted there\n"
                "Unmount it, or name another directory.",
                *real, type);
  }

  std::error_code error;
  const bool is_empty = fs::is_empty(*real, error);
  if (error) {
    return fail(static_cast<std::errc>(error.value()),
                "cannot mount on {}: {}\nName a directory that this user owns.", *real,
                error.message());
  }
  // What the last mount hid must not keep a daemon from coming back after a crash.
  if (!is_empty && !was_stale) {
    return fail(std::errc::directory_not_empty,
                "cannot mount on {}: the directory is not empty, and the mount would hide its "
                "files\nMove them away, or name another directory.",
                *real);
  }
  return shield;
}

}  // namespace patchfs
