// Plays the kernel for one node: it turns paths into lookups, holds and forgets them, and caches.
#pragma once

#include <sys/stat.h>

#include <functional>
#include <map>
#include <optional>
#include <string_view>
#include <vector>

#include "sim/listing.h"
#include "sim/random.h"
#include "volume/volume.h"

namespace patchfs::sim {

using Path = std::string_view;  // From the root, which is empty.

// It keeps names, attributes, listings, xattrs and pages for ever, and drops only what its own
// calls change and what it is told is stale. It asks the volume all the same, and throws a
// Violation when its cache would have given another answer.
class Kernel {
 public:
  // `on_call` runs before each use of the volume, so that the host can have the node step after it.
  // `waits` lets kRetryTime pass for a read that lacks bytes, unless it has waited long enough.
  Kernel(
      Volume& volume, std::function<void()> on_call,
      std::function<bool(Duration)> waits = [](Duration /*waited*/) { return false; });
  static constexpr Duration kRetryTime = std::chrono::milliseconds(5);

  Result<Found> find(Path path);
  Result<std::vector<Listed>> list(Path directory);  // By name, without "." and "..".
  Result<Entry> entry(Path path);
  Result<Listing> list_tree();

  Result<Found> create(Path path, const NewFile& file = {.mode = S_IFREG | kFileMode});
  Result<void> make_directory(Path path);
  Result<void> symlink(Path path, ByteView target);
  Result<void> link(Path from, Path to);
  Result<void> unlink(Path path);
  Result<void> remove_directory(Path path);
  Result<void> remove_tree(Path path);
  Result<void> rename(Path from, Path to, RenameMode mode = RenameMode::replace);
  Result<void> set_attributes(Path path, const NewAttributes& attributes);
  // Without a value, removes it.
  Result<void> set_xattr(Path path, ByteView name, std::optional<ByteView> value,
                         XattrMode mode = XattrMode::any);

  // These open the file, creating it unless they read, and close it again.
  Result<Bytes> read_file(Path path);
  Result<void> write_file(Path path, ByteView bytes);
  Result<void> append_file(Path path, ByteView bytes);

  Result<FileId> open(Path path);
  Result<FileId> open_or_create(Path path);
  void close(FileId file);
  Result<Stat> stat(FileId file);
  Result<Bytes> read_all(FileId file);
  Result<Bytes> read(FileId file, std::uint64_t offset, std::size_t length);
  Result<void> write(FileId file, std::uint64_t offset, ByteView bytes);
  Result<void> append(FileId file, ByteView bytes);
  Result<void> truncate(FileId file, std::uint64_t size);
  Result<void> punch_hole(FileId file, std::uint64_t offset, std::uint64_t length);
  Result<std::uint64_t> copy_range(FileId from, std::uint64_t from_offset, FileId to,
                                   std::uint64_t to_offset, std::uint64_t length);
  Result<std::uint64_t> next_data(FileId file, std::uint64_t offset);
  Result<std::uint64_t> next_hole(FileId file, std::uint64_t offset);

  // As under memory pressure: each file that is not open is forgotten with these odds.
  void forget(Random& random, std::uint64_t one_in);
  void drop(const Stale& stale);
  // While this is off, only pages are added to the cache.
  void set_caching(bool on) { caching_ = on; }

 private:
  struct Held {
    std::uint64_t lookups = 0;
    std::uint64_t opens = 0;
    std::map<Bytes, std::optional<FileId>, std::less<>> names;  // Absent ones too.
    std::optional<Stat> stat;
    std::optional<Bytes> pages;  // Of a file, or a directory's listing.
    std::optional<Xattrs> xattrs;
  };
  struct Name {
    FileId directory{};
    ByteView name;
    std::optional<Found> found;
  };

  Volume& volume();
  Result<Found> lookup(FileId directory, ByteView name);
  Result<Name> locate(Path path);
  Result<void> list_tree(const std::string& directory, Listing& listing);
  Result<Xattrs> xattrs(FileId file);
  void note_name(FileId directory, ByteView name, std::optional<FileId> file);
  void note_stat(FileId file, const Stat& stat);
  void note_pages(FileId file, const Bytes& pages);
  // What a kernel does to its cache after a call of its own.
  void changed(FileId file);
  void changed(const Name& name, const std::optional<Found>& now);

  Volume& volume_;
  std::function<void()> on_call_;
  std::function<bool(Duration)> waits_;
  std::map<FileId, Held> held_;
  bool caching_ = true;
};

}  // namespace patchfs::sim
