// The files and directories that the kernel knows of.
#pragma once

#include <absl/container/btree_map.h>
#include <absl/container/inlined_vector.h>

#include <memory>

#include "queue/past.h"
#include "volume/orphan.h"
#include "volume/types.h"

namespace patchfs {

// What a file below `.snapshots` is a part of.
struct Vintage {
  Past tree;
  std::optional<Time> time;  // If it was asked for by one. Thinning may then change the moment.
  std::uint64_t label = 0;   // Tells the directories in `.snapshots` apart.
  // A FileId never comes to mean other bytes.
  Id version;
  std::uint64_t size = 0;
};

struct File {
  Id inode;
  std::uint64_t lookups = 0;
  std::uint32_t opens = 0;
  FileId next_listed{};            // The small file that followed it in the last listing.
  bool was_offered = false;        // Whole, to the kernel.
  bool was_read = false;           // Since it was opened.
  std::unique_ptr<Orphan> orphan;  // While it is open and has no name.
  std::unique_ptr<Vintage> vintage;
};

// An inode usually has one FileId at most. It has more when open files, or merged directories,
// have followed their contents into it. A pointer to a File dies when one is added or forgotten.
class Files {
 public:
  Files(const View& tree, ChunkStore& chunks);

  [[nodiscard]] File* find(FileId id);
  [[nodiscard]] absl::InlinedVector<FileId, 1> of(Id inode) const;
  [[nodiscard]] bool is_open(Id inode) const;
  [[nodiscard]] const View& tree_of(const File& file) const;

  FileId look_up(Id inode);
  FileId look_up(Id inode, const Vintage& vintage);
  void forget(FileId id, std::uint64_t lookups);

  void move(FileId id, Id inode);
  // Later lookups of its inode get a new FileId.
  void detach(FileId id);
  // Makes or drops the orphans of an inode, after it may have lost or regained its name.
  void review(Id inode);

  // Notes a change that the kernel cannot know of.
  void spoil(Id inode);
  void spoil(Id directory, ByteView name);
  // After a call on `used`, or on a name in it. The kernel does not know that its other ids for
  // that inode have changed too.
  void spoil_others(FileId used, ByteView name = {});
  // After a call that changed an inode by way of a name.
  void spoil_if_shared(Id inode);
  void spoil_all();
  Stale take_stale();

  // The kernel has dropped the earliest of those that were taken, and not empty.
  void note_dropped() { ++dropped_; }
  // All that is spoilt so far is dropped once `has_dropped` says so of the result.
  [[nodiscard]] std::uint64_t drop_point() const { return taken_ + (stale_.empty() ? 0 : 1); }
  [[nodiscard]] bool has_dropped(std::uint64_t point) const { return dropped_ >= point; }

 private:
  const View& tree_;
  ChunkStore& chunks_;
  absl::btree_map<FileId, File> files_;
  // In order of arrival, so that one that moves in does not take over the names of the inode.
  absl::btree_multimap<Id, FileId> by_inode_;
  absl::btree_map<Bytes, FileId> by_vintage_;
  Stale stale_;
  std::uint64_t taken_ = 0;
  std::uint64_t dropped_ = 0;
  std::uint64_t last_id_ = static_cast<std::uint64_t>(kRootFile);
};

}  // namespace patchfs
