// Seals chunks for their commit. Other threads may start on them before the commit does.
#pragma once

#include <memory>
#include <vector>

#include "chunks/delegate.h"
#include "core/ids.h"
#include "crypto/volume_key.h"

namespace patchfs {

// It changes no outcome: what no thread has begun is sealed by `take`. Not thread-safe.
class Sealer {
  class Slice;

 public:
  // For one chunk. After `end_batch`, it may pass to another thread.
  struct Ticket {
    // Waits if another thread is at it. A chunk may be taken again.
    [[nodiscard]] Bytes take() const;

    std::shared_ptr<Slice> slice;
    std::size_t index = 0;
  };

  // `key` may be null if nothing is added.
  Sealer(const VolumeKey* key, Delegate delegate) : key_(key), delegate_(std::move(delegate)) {}

  Ticket add(const ChunkId& id, std::shared_ptr<const Bytes> plain);
  void call_help();  // With most of what has been added to this batch.
  void end_batch();

 private:
  const VolumeKey* key_;
  Delegate delegate_;
  std::shared_ptr<Slice> filling_;
  std::vector<std::weak_ptr<Slice>> full_;  // And not yet delegated.
};

}  // namespace patchfs
