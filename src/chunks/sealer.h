// Seals the chunks of one commit. Other threads may start on them before the commit does.
#pragma once

#include <memory>
#include <vector>

#include "chunks/delegate.h"
#include "core/ids.h"
#include "crypto/volume_key.h"

namespace patchfs {

// It changes no outcome: what no thread has begun is sealed by `take`. Not thread-safe.
class Sealer {
 public:
  // `key` may be null if nothing is added.
  Sealer(const VolumeKey* key, Delegate delegate) : key_(key), delegate_(std::move(delegate)) {}

  void add(const ChunkId& id, std::shared_ptr<const Bytes> plain);
  void call_help();  // With most of what has been added.
  // By the order of adding. Waits if another thread is at it. A chunk may be taken again.
  Bytes take(std::size_t index);

 private:
  class Slice;
  const VolumeKey* key_;
  Delegate delegate_;
  std::vector<std::shared_ptr<Slice>> slices_;
  std::size_t delegated_ = 0;
  std::vector<std::pair<Slice*, std::size_t>> places_;
};

}  // namespace patchfs
