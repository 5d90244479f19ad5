// Lets the notifier reach a regular file by its id, and so make the kernel take in its size.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <optional>
#include <string>

#include "volume/types.h"

namespace patchfs {

class Volume;

// No notice sets a size: the kernel learns one only by asking. So the root has an unlisted
// directory, under a name that is too long for any file, in which each regular file that the kernel
// knows is named by its id. That also reaches open files that have lost their names. No other
// process gets an answer there, so no request that waits at the gate holds the directory's lock.
class SideDoor {
 public:
  static constexpr FileId kDirectory{UINT64_MAX};

  explicit SideDoor(Volume& volume) : volume_(volume) {}

  static std::string directory_name();
  static std::string name_of(FileId file);
  static Stat directory_stat();

  // Requires: the notifier is asking. Nothing if the name is not one of these.
  std::optional<Found> lookup(FileId directory, ByteView name);
  // Of the lookups that the kernel forgets, returns how many the volume has counted.
  [[nodiscard]] std::uint64_t forget(FileId file, std::uint64_t lookups);

 private:
  Volume& volume_;
  absl::flat_hash_map<FileId, std::uint64_t> lookups_;
};

}  // namespace patchfs
