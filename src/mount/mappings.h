// Tells the stores to a shared mapping from the rest of the pages that the kernel writes back.
#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/functional/function_ref.h>

#include <vector>

#include "volume/pieces.h"
#include "volume/types.h"

namespace patchfs {

// Between the showing of a change and the kernel's taking it in, writeback could undo it:
//
// - A page that was read in after the last drop is old, but for what was stored in it.
// - The kernel zeroes a page past its own idea of the end.
//
// So while a change is under way, this keeps what the kernel is given of the files that programs
// can store in: those that are open to read and write.
class Mappings {
 public:
  struct Store {
    std::uint64_t offset = 0;
    ByteView bytes;
  };
  using SizeOf = absl::FunctionRef<std::optional<std::uint64_t>(FileId)>;

  // Of handles that read and write. Returns whether it is the only one.
  bool opened(FileId file) { return ++files_[file].handles == 1; }
  void closed(FileId file);

  // `offset` is at a page's edge.
  void note_read(FileId file, std::uint64_t offset, const Pieces& pieces);
  void note_written(FileId file, std::uint64_t offset, ByteView bytes);

  void will_show(SizeOf size_of);
  // Returns the size before the change, if programs can store in the file.
  std::optional<std::uint64_t> shown(FileId file);
  void taken_in();

  // What is to be written of these pages. They borrow `bytes`.
  [[nodiscard]] std::vector<Store> stores_in(FileId file, std::uint64_t offset, ByteView bytes) const;

 private:
  struct File {
    std::uint32_t handles = 0;
    absl::flat_hash_map<std::uint64_t, Bytes> pages;  // By offset, as the kernel has them.
    std::uint64_t former_size = 0;
    bool is_stale = false;
  };

  absl::flat_hash_map<FileId, File> files_;
  std::size_t page_count_ = 0;  // Kept since the last change was taken in.
};

}  // namespace patchfs
