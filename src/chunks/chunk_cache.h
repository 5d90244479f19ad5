#pragma once

#include <absl/container/flat_hash_map.h>

#include <list>
#include <memory>

#include "core/ids.h"

namespace patchfs {

// The opened chunks that were used last.
class ChunkCache {
 public:
  explicit ChunkCache(std::size_t capacity_bytes) : capacity_bytes_(capacity_bytes) {}

  [[nodiscard]] bool has(const ChunkId& id) const { return entries_.contains(id); }
  std::shared_ptr<const Bytes> find(const ChunkId& id);  // Null if it is not here.
  void insert(const ChunkId& id, std::shared_ptr<const Bytes> plain);
  void erase(const ChunkId& id);

 private:
  struct Entry {
    ChunkId id;
    std::shared_ptr<const Bytes> plain;
  };

  std::size_t capacity_bytes_;
  std::size_t used_bytes_ = 0;
  std::list<Entry> newest_first_;
  absl::flat_hash_map<ChunkId, std::list<Entry>::iterator> entries_;
};

}  // namespace patchfs
