#include "mount/shield.h"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/mount.h>

// After <sys/mount.h>, which otherwise clashes with it.
#include <linux/fs.h>

namespace patchfs {
namespace {

// False unless that is a change.
bool set_immutable(const Descriptor& directory, bool on) {
  int flags = 0;
  if (ioctl(directory.get(), FS_IOC_GETFLAGS, &flags) != 0) return false;
  if (((flags & FS_IMMUTABLE_FL) != 0) == on) return false;
  flags ^= FS_IMMUTABLE_FL;
  return ioctl(directory.get(), FS_IOC_SETFLAGS, &flags) == 0;
}

}  // namespace

Shield::Shield(const std::filesystem::path& mount_point) {
  // A clone of the parent's mount has none of the mounts that lie on it.
  const Descriptor parent(
      open_tree(AT_FDCWD, mount_point.parent_path().c_str(), OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC));
  Descriptor below(
      openat(parent.get(), mount_point.filename().c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (set_immutable(below, true)) directory_ = std::move(below);
}

void Shield::lift() {
  if (directory_) set_immutable(std::exchange(directory_, {}), false);
}

}  // namespace patchfs
