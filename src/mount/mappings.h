// Tells the stores to a shared mapping from the rest of the pages that the kernel writes back.
#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/functional/function_ref.h>

#include <span>
#include <vector>

#include "tree/patch.h"
#include "volume/pieces.h"
#include "volume/types.h"

namespace patchfs {

// Until the kernel has taken in a change to a file, writeback could undo it:
//
// - A page that was read in after the last drop is old, but for what was stored in it. So the pages
//   that the kernel is given meanwhile are kept, and only what differs from them is a store.
// - The kernel zeroes the last page past its own idea of the end. So no zero there is a store.
class Mappings {
 public:
  struct Store {
    std::uint64_t offset = 0;
    ByteView bytes;
  };

  // Of handles that read and write. No other can have a mapping to store in.
  void opened(FileId file) { ++handles_[file]; }
  void closed(FileId file);
  [[nodiscard]] bool is_open(FileId file) const { return handles_.contains(file); }

  // `offset` is at a page's edge.
  void note_read(FileId file, std::uint64_t offset, const Pieces& pieces);
  void note_written(FileId file, std::uint64_t offset, ByteView bytes);

  // The course of a change, in this order. Old pages may be under way even after `taken_in`.
  void watch(FileId file);
  void will_show(absl::FunctionRef<std::uint64_t(FileId)> size_of);
  void shown(std::span<const FileId> stale);
  void taken_in();
  void forget_changes();

  // From `shown` until `taken_in`, for a file that is open. Otherwise `kMaxFileBytes`.
  [[nodiscard]] std::uint64_t former_size(FileId file) const;

  // What is to be written of the pages in `bytes`, which it borrows. The kernel may still have
  // `known_size`, from before a local write.
  [[nodiscard]] std::vector<Store> stores_in(FileId file, std::uint64_t offset, ByteView bytes,
                                             std::uint64_t known_size) const;

 private:
  struct Watched {
    absl::flat_hash_map<std::uint64_t, Bytes> pages;  // By offset, as the kernel has them.
    std::uint64_t former_size = kMaxFileBytes;
    bool is_shown = false;
  };

  [[nodiscard]] const Watched* find_shown(FileId file) const;

  absl::flat_hash_map<FileId, std::uint32_t> handles_;
  absl::flat_hash_map<FileId, Watched> watched_;
  std::size_t kept_bytes_ = 0;  // Since `forget_changes`.
};

}  // namespace patchfs
