// A file that is open and has no name.
#pragma once

#include "chunks/chunk_store.h"
#include "tree/state.h"

namespace patchfs {

// A private tree that holds that one file and pins its chunks, so that the file outlasts its grave
// without holding back the horizon. What is done to it stays on this node.
class Orphan final : public Transaction {
 public:
  Orphan(const View& tree, Id inode, ChunkStore& chunks);
  Orphan(const Orphan&) = delete;
  Orphan& operator=(const Orphan&) = delete;
  ~Orphan() override;

  void edit(Change change, Time time);

  // Its bytes are no longer those of any version in the volume.
  [[nodiscard]] bool has_diverged() const { return diverged_; }
  // Only a Tidy patch removed it, so a write to it must not vanish.
  [[nodiscard]] bool was_tidied() const { return tidied_; }
  [[nodiscard]] const Link& last_link() const { return last_link_; }

  [[nodiscard]] std::optional<ByteView> get(ByteView key) const override { return rows_.get(key); }
  void scan(ByteView from, ByteView until, absl::FunctionRef<bool(Row)> visit) const override {
    rows_.scan(from, until, visit);
  }
  void put(Bytes key, Bytes value) override;
  void erase(Bytes key) override;

 private:
  void unpin(Row row);

  ChunkStore& chunks_;
  MemoryTree rows_;
  Link last_link_;
  std::uint64_t edits_ = 0;
  bool diverged_ = false;
  bool tidied_ = false;
};

}  // namespace patchfs
