#include "mount/side_door.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>

#include "volume/volume.h"

namespace patchfs {

std::string SideDoor::directory_name() {
  std::string name = ".patchfs-notify";
  name.resize(kMaxNameBytes + 1, '-');
  return name;
}

std::string SideDoor::name_of(FileId file) {
  return std::to_string(static_cast<std::uint64_t>(file));
}

Stat SideDoor::directory_stat() {
  return {.number = static_cast<std::uint64_t>(kDirectory),
          .mode = S_IFDIR | S_IXUSR | S_IXGRP | S_IXOTH,
          .links = 1};
}

std::optional<Found> SideDoor::lookup(FileId directory, ByteView name) {
  if (directory == kRootFile && name == directory_name()) {
    return Found{kDirectory, directory_stat()};
  }
  if (directory != kDirectory) return std::nullopt;
  std::uint64_t id = 0;
  std::from_chars(name.data(), name.data() + name.size(), id);
  const FileId file{id};
  const Result<Stat> stat = volume_.stat(file);
  // A second name would move a directory.
  if (!stat || !S_ISREG(stat->mode)) return std::nullopt;
  ++lookups_[file];
  return Found{file, *stat};
}

// Ours go first, so the volume keeps the file until the kernel has forgotten them all.
std::uint64_t SideDoor::forget(FileId file, std::uint64_t lookups) {
  const auto found = lookups_.find(file);
  if (found == lookups_.end()) return lookups;
  const std::uint64_t ours = std::min(lookups, found->second);
  found->second -= ours;
  if (found->second == 0) lookups_.erase(found);
  return lookups - ours;
}

}  // namespace patchfs
