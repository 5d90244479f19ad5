// Durable rows: LMDB in a daemon, memory in the simulator.
#pragma once

#include <initializer_list>

#include "core/result.h"
#include "store/buffer.h"

namespace patchfs {

// One thread reads, from a snapshot, while another commits.
class Database : public Rows {
 public:
  // Applies the sets in order, all or none. They are durable when this returns. It may be called
  // again after a failure. Like a read, it throws StoreDamaged.
  [[nodiscard]] virtual Result<void> commit(std::initializer_list<const WriteSet*> sets) = 0;

  // Moves the reader's snapshot to the last commit. Requires: no commit is running.
  virtual void refresh() = 0;

  // Of the disk that it has taken and that holds no rows, as of that snapshot.
  [[nodiscard]] virtual std::uint64_t spare_bytes() const { return 0; }

  // For saving what is left. Within `read`, rows that damage has hidden count as absent, so a tree
  // may show stale ones in their place. Returns whether that happened.
  virtual bool read_past_gaps(absl::FunctionRef<void()> read) {
    read();
    return false;
  }
};

}  // namespace patchfs
