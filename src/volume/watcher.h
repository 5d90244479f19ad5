#pragma once

#include "tree/state.h"

namespace patchfs {

// Hears how regular files are used. `tree` is the one that holds the file.
class Watcher {
 public:
  virtual ~Watcher() = default;
  virtual void will_read(const View& tree, Id inode, std::uint64_t offset, std::size_t length) = 0;
  // At its last close. `was_read` is false if the kernel's cache served all reads, or there were
  // none.
  virtual void closed(const View& tree, Id inode, bool was_read) = 0;
};

}  // namespace patchfs
