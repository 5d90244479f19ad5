// What we tell the kernel unasked.
#pragma once

#include "volume/types.h"

namespace patchfs {

// A batch, carried out in order.
class Notices {
 public:
  // Drops the entry, whether it is positive or negative. Waits for the directory's lock.
  void drop_name(FileId directory, ByteView name);
  // Only waits for the lock, and so for the kernel to take in all entries of the directory that it
  // has been given.
  void fence(FileId directory) { drop_name(directory, "."); }
  // Drops attributes and pages, and voids the answers with attributes that are under way. Waits for
  // the pages' locks.
  Notices& drop_file(FileId file);
  // The same, but of the pages only those that hold a byte from `begin` up to `end`.
  void drop_range(FileId file, std::uint64_t begin, std::uint64_t end);
  // Unlike an answer with that size, this zeroes nothing. Waits for the last page's lock, and may
  // leave that page in the cache unread.
  void raise_size(FileId file, std::uint64_t size, char last_byte);
  // Has the kernel cache the entry of the side door. Waits for the root's lock, unless it has.
  void find_side_door();
  // Has the kernel ask for the attributes of a regular file that is now `size` long, and take them
  // in. Waits for the answers and for the pages' locks. Leaves an entry in the side door.
  void refresh_file(FileId file, std::uint64_t size);
  // Has the kernel send all dirty pages.
  void write_back();

  [[nodiscard]] ByteView bytes() const { return bytes_; }

  // Blocks. `batch` is from `bytes`.
  static void deliver(ByteView batch, int device, const char* mount_point);

 private:
  Bytes bytes_;
};

}  // namespace patchfs
