// Reads and opens chunks on other threads, before they are asked for.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <atomic>
#include <deque>
#include <memory>

#include "chunks/chunk_rows.h"
#include "chunks/delegate.h"
#include "crypto/volume_key.h"

namespace patchfs {

// It changes no outcome: a chunk that no thread has begun is opened by `take`, and one that fails
// is left to an ordinary read, which finds out why.
class Opener {
 public:
  Opener(Segments& segments, const VolumeKey* key, Delegate delegate, std::uint64_t life_bytes)
      : common_(new Common{segments, key}),
        delegate_(std::move(delegate)),
        life_bytes_(life_bytes) {}

  // Requires: it does not have it. `bytes` is how much of it will be read.
  void add(const ChunkId& id, const ChunkLocation& at, std::uint32_t bytes);
  // Hands over what was added, unless that can wait for more.
  void start();
  [[nodiscard]] bool has(const ChunkId& id) const { return tasks_.contains(id); }
  [[nodiscard]] std::uint64_t unread_bytes() const { return unread_bytes_; }

  // Waits if another thread is at it.
  std::optional<Bytes> take(const ChunkId& id);
  // A chunk is given up once `life_bytes` of others have been read since it was added.
  void note_read(std::size_t bytes);

 private:
  // To all tasks, which may outlive the opener.
  struct Common {
    Segments& segments;
    const VolumeKey* key;
    std::atomic<std::uint64_t> ahead_bytes = 0;  // Opened by other threads, and not yet taken.
  };
  class Task;
  std::shared_ptr<Task> extract(const ChunkId& id);

  std::shared_ptr<Common> common_;
  Delegate delegate_;
  std::uint64_t life_bytes_;

  absl::flat_hash_map<ChunkId, std::shared_ptr<Task>> tasks_;
  std::uint64_t unread_bytes_ = 0;
  std::vector<std::weak_ptr<Task>> unstarted_;
  std::uint64_t unstarted_bytes_ = 0;
  std::uint64_t read_bytes_ = 0;
  std::deque<std::pair<std::uint64_t, ChunkId>> ends_;  // By `read_bytes_`.
};

}  // namespace patchfs
