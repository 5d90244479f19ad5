// Where calls become patches.
#pragma once

#include "chunks/slicer.h"
#include "queue/queue.h"
#include "volume/files.h"
#include "volume/runs.h"
#include "volume/tuning.h"

namespace patchfs {

// Writes to one file may be held back, and then changes of its attributes, to make one patch.
// Anything else flushes them first, so patches keep the order of their calls. So does showing other
// sites' patches, so a held call has seen exactly the tree that it is issued on.
class Writer {
 public:
  Writer(Queue& queue, Files& files, ChunkStore& chunks, const VolumeKey& key, const Clock& clock,
         const VolumeTuning& tuning);

  Id issue(Change change);
  // To the file's orphan if it has one. `change` names its inode.
  void issue(FileId file, Change change);

  void write(FileId file, std::optional<std::uint64_t> offset, ByteView bytes);  // Or append.
  void set_attributes(FileId file, const NewAttributes& attributes);

  void flush();
  void flush(Id inode);  // If what is held is of this inode.
  // Flushes what has waited long enough. Returns when to call again, if anything is held.
  std::optional<Instant> tick();

  [[nodiscard]] bool holds_bytes_of(FileId file) const;
  [[nodiscard]] std::size_t held_bytes() const;
  // Adds the effect of what is held.
  void amend(Id inode, Stat& stat) const;

 private:
  struct Held {
    FileId file{};
    Id inode;
    Time time;     // Of the last call,
    Time written;  // and of the last write.
    Instant due;
    std::optional<Runs> runs;
    std::optional<SetAttributes> then;
    bool has_grown = false;  // Since it was last checked for a surplus.
  };
  struct Stored {
    Extents extents;
    std::vector<ChunkId> fresh;
  };

  Held& hold(FileId file);
  void flush_if_orphan();
  [[nodiscard]] std::uint64_t replaced_bytes(Id inode, const Run& run) const;
  void issue_surplus();
  void store(const Run& run, const std::vector<Slicer::Slice>& slices, Stored& stored);
  void issue_data(const Held& held, Stored stored, const std::optional<SetAttributes>& then);
  void amend_by_runs(Stat& stat) const;
  void dispatch(FileId id, Change change, Time time, std::vector<ChunkId> fresh = {});

  Queue& queue_;
  Files& files_;
  ChunkStore& chunks_;
  const VolumeKey& key_;
  const Clock& clock_;
  VolumeTuning tuning_;
  Slicer slicer_;  // Of the held stream.
  std::optional<Held> held_;
};

// What the author of a patch sees of a file.
Saw saw_of(const Inode& inode, const Version& version);

}  // namespace patchfs
