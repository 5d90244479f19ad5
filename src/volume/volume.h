// POSIX calls, as patches.
#pragma once

#include <absl/functional/function_ref.h>

#include "core/result.h"
#include "volume/bulletin.h"
#include "volume/locks.h"
#include "volume/name_sealer.h"
#include "volume/recent_renames.h"
#include "volume/snapshots.h"
#include "volume/spelling.h"
#include "volume/tidier.h"
#include "volume/types.h"
#include "volume/watcher.h"

namespace patchfs {

// Every call acts at once and never waits. Errors are errno values. Permissions are the caller's to
// check, and so is clearing setuid. After any call, Node::step must run. Not thread-safe.
class Volume {
 public:
  struct Parts {
    Queue& queue;
    const Logs& logs;
    ChunkStore& chunks;
    const VolumeKey& key;
    const Clock& clock;
    Reader::Fetch fetch;
    Buffer& rows;
    Locks::Company company;
  };
  struct Offer {
    FileId file{};
    Pieces bytes;
  };
  static constexpr std::size_t kSmallFileBytes = 256 * kKiB;

  Volume(const Parts& parts, const VolumeTuning& tuning);

  Result<Found> lookup(FileId directory, ByteView name);
  Found lookup(const Listed& listed);  // While it is visited.
  void forget(FileId file, std::uint64_t lookups);
  // From `offset`, 0 at first, while `visit` returns true; with "." and "..". `visit` may look up.
  Result<void> list(FileId directory, std::uint64_t offset,
                    absl::FunctionRef<bool(const Listed&)> visit);

  Result<Found> create(FileId directory, ByteView name, const NewFile& file);  // Of any type.
  Result<Found> link(FileId file, FileId directory, ByteView name);
  Result<void> unlink(FileId directory, ByteView name);
  Result<void> remove_directory(FileId directory, ByteView name);
  Result<void> rename(FileId directory, ByteView name, FileId new_directory, ByteView new_name,
                      RenameMode mode);

  Result<Stat> stat(FileId file);
  Result<void> set_attributes(FileId file, const NewAttributes& attributes);
  Result<Bytes> read_link(FileId file);
  Result<Bytes> get_xattr(FileId file, ByteView name);
  Result<std::vector<Bytes>> list_xattrs(FileId file);
  Result<void> set_xattr(FileId file, ByteView name, ByteView value, XattrMode mode);
  Result<void> remove_xattr(FileId file, ByteView name);

  // Of regular files. Opens are counted.
  Result<void> open(FileId file);
  void close(FileId file, std::uint64_t handle = 0);  // The handle is as in a Lock.

  // All the bytes of a small file that has just been opened, and by no one else. Only once for each
  // FileId, and only if they cost no more to read now than later.
  std::optional<Offer> offer_opened(FileId file);
  // The same for the small file after it in the listing, if no one has that open and its chunks
  // are opened ahead in any case.
  std::optional<Offer> offer_next(FileId file);
  // Once before each read, however often that is tried.
  void will_read(FileId file, std::uint64_t offset, std::size_t length);
  // Short only at the end of the file. Fails with resource_unavailable_try_again if bytes are being
  // fetched: try again when Effects::fetched says so and from time to time, and give up with EIO
  // after some time.
  Result<Pieces> read(FileId file, std::uint64_t offset, std::size_t length);
  // These are all or nothing.
  Result<void> write(FileId file, std::uint64_t offset, ByteView bytes);
  Result<void> append(FileId file, ByteView bytes);
  Result<void> truncate(FileId file, std::uint64_t size);
  Result<void> punch_hole(FileId file, std::uint64_t offset, std::uint64_t length);
  // Shares extents and moves no bytes. Returns how many bytes it copied, which may be fewer.
  // Fails with operation_not_supported for bytes that this node does not hold: read and write
  // those.
  Result<std::uint64_t> copy_range(FileId from, std::uint64_t from_offset, FileId to,
                                   std::uint64_t to_offset, std::uint64_t length);
  // As SEEK_DATA and SEEK_HOLE.
  Result<std::uint64_t> next_data(FileId file, std::uint64_t offset);
  Result<std::uint64_t> next_hole(FileId file, std::uint64_t offset);

  Locks& locks() { return locks_; }
  Bulletin& bulletin() { return bulletin_; }

  std::vector<Conflict> conflicts();
  [[nodiscard]] const Snapshots& snapshots() const { return snapshots_; }

  // The kernel has dropped the earliest of Effects::tidied that were not empty.
  void note_dropped();
  // For when all attributes have come to read differently. The result is for `has_dropped`.
  std::uint64_t spoil_all();
  [[nodiscard]] bool has_dropped(std::uint64_t point) const { return files_.has_dropped(point); }

  // The rest is for Node.

  void set_watcher(Watcher& watcher) { watcher_ = &watcher; }
  [[nodiscard]] bool has_open_files() const { return opens_ > 0; }
  // While full, calls that add anything fail with ENOSPC.
  void set_full(bool full) { full_ = full; }
  // While jammed, so does every other change.
  void set_jammed(bool jammed) { jammed_ = jammed; }
  // While a cache is full, only writes do.
  void set_cache_full(bool full) { cache_full_ = full; }
  void flush() { writer_.flush(); }
  void look_for_twins() { tidier_.nudge(); }
  // Does what is due. Returns when to call again, if there is more.
  std::optional<Instant> tick();
  // What this node has made stale since the last call, in ways that the kernel cannot know of.
  Stale take_tidied() { return files_.take_stale(); }
  std::vector<Reading> take_readings() { return std::exchange(readings_, {}); }

  // Require: the queue has upcoming patches ready. Both give what those make stale.
  Stale preview();
  Stale show();

 private:
  friend class Restorer;

  // A name in a live directory, and what has it.
  struct Slot {
    Place place;
    std::optional<Id> id;
    Link link;
  };
  // A regular file as a call finds it, with nothing of it held back.
  struct Content {
    Id id;
    const View* tree = nullptr;
    Inode inode;
    Version version;
  };

  Result<Id> live_directory(FileId directory);
  Result<Slot> slot_of(FileId directory, ByteView name);
  Result<Slot> free_slot(FileId directory, ByteView name);
  Result<Slot> taken_slot(FileId directory, ByteView name);
  Found found(Id inode);
  Result<void> check_rename(const Slot& from, const Slot& to, RenameMode mode) const;
  [[nodiscard]] Unlink unlink_of(const Slot& slot) const;
  void note_unlinked(const Slot& slot);

  void list_in(const View& tree, Id directory, std::uint64_t label, std::uint64_t offset,
               absl::FunctionRef<bool(const Listed&)> visit) const;

  Result<Found> lookup_in_past(FileId directory, ByteView name);
  Result<Found> found_in_past(Id id, const Inode& inode, Vintage vintage);
  Result<void> list_in_past(FileId directory, std::uint64_t offset,
                            absl::FunctionRef<bool(const Listed&)> visit);
  Result<Inode> inode_in_past(File& file) const;

  Result<std::pair<File*, Inode>> inode_of(FileId file);
  Result<void> check_changeable(FileId file) const;
  Result<void> check_quota(FileId file, std::optional<std::uint64_t> offset, std::uint64_t length,
                           std::uint64_t bytes);
  [[nodiscard]] Stat stat_of(const View& tree, Id id, const Inode& inode) const;
  Result<std::optional<Xattr>> find_xattr(FileId file, ByteView name);

  Result<Content> content_of(FileId file);
  Result<Pieces> read(const Content& content, std::uint64_t offset, std::size_t length,
                      Reader::Effort effort);
  std::optional<Offer> offer(FileId file, Reader::Effort effort);
  Result<void> prepare_to_write(FileId file);
  void recreate(FileId file);
  void revive(FileId file);
  Result<void> put_bytes(FileId file, std::optional<std::uint64_t> offset, ByteView bytes);
  Result<void> edit(FileId file, Write write);

  Queue& queue_;
  const View& tree_;
  const Logs& logs_;
  const ChunkStore& chunks_;
  const VolumeKey& key_;
  NameSealer file_names_{key_};
  NameSealer xattr_names_{key_};
  Spelling spelling_;
  Files files_;
  Reader reader_;
  Writer writer_;
  Tidier tidier_;
  Locks locks_;
  Snapshots snapshots_;
  Bulletin bulletin_;
  RecentRenames renames_;
  Watcher* watcher_ = nullptr;
  std::vector<Reading> readings_;
  FileId last_listed_{};
  std::uint64_t opens_ = 0;
  bool full_ = false;
  bool cache_full_ = false;
  bool jammed_ = false;
};

}  // namespace patchfs
