// Where calls become patches.
#pragma once

#include <variant>

#include "chunks/chunker.h"
#include "queue/queue.h"
#include "volume/files.h"
#include "volume/runs.h"
#include "volume/tuning.h"

namespace patchfs {

// The last call may be held back, to be joined with the next if that is of the same kind and on the
// same file. Anything else flushes it first, so patches keep the order of their calls. So does
// showing other sites' patches, so a held call has seen exactly the tree that it is issued on.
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
    Time time;
    Instant due;
    std::variant<Runs, NewAttributes> call;
    bool has_grown = false;  // Since it was last checked for a surplus.
  };

  template <class Call>
  Call* held_for(FileId file);
  void hold(FileId file, std::variant<Runs, NewAttributes> call);
  [[nodiscard]] std::uint64_t replaced_bytes(Id inode, const Run& run) const;
  void issue_surplus();
  std::size_t issue_data(const Held& held, const Runs& runs, bool whole);
  Extent store(std::uint64_t at, ByteView chunk, std::vector<ChunkId>& fresh);
  void dispatch(FileId id, Change change, Time time, std::vector<ChunkId> fresh = {});

  Queue& queue_;
  Files& files_;
  ChunkStore& chunks_;
  const VolumeKey& key_;
  const Clock& clock_;
  VolumeTuning tuning_;
  Chunker chunker_;
  std::optional<Held> held_;
};

// What the author of a patch sees of a file.
Saw saw_of(const Inode& inode, const Version& version);

}  // namespace patchfs
