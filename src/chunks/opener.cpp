#include "chunks/opener.h"

#include <mutex>

#include "chunks/sealed_chunk.h"

namespace patchfs {
namespace {

// Waking a thread costs as much as opening a small chunk.
constexpr std::uint64_t kBatchBytes = 512 * kKiB;
// A chunk of which less is wanted is not kept, so that `unread_bytes` bounds the memory.
constexpr std::size_t kLeastWantedShare = 4;

}  // namespace

class Opener::Task {
 public:
  Task(Segments& segments, const VolumeKey& key, const ChunkId& id, const ChunkLocation& at,
       std::uint32_t bytes)
      : segments_(segments), key_(key), id_(id), at_(at), bytes_(bytes) {}

  [[nodiscard]] std::uint32_t bytes() const { return bytes_; }

  void run() {
    const std::unique_lock lock(mutex_, std::try_to_lock);
    if (!lock) return;
    open();
    if (plain_ && plain_->size() > kLeastWantedShare * bytes_) plain_.reset();
  }

  std::optional<Bytes> take() {
    const std::lock_guard lock(mutex_);
    open();
    return std::move(plain_);
  }

 private:
  void open() {
    if (std::exchange(is_tried_, true)) return;
    const Result<Bytes> sealed = segments_.read_local(at_.segment, at_.offset, at_.length);
    if (sealed && intact_chunk_id(*sealed) == id_) plain_ = open_chunk(key_, *sealed);
  }

  Segments& segments_;
  const VolumeKey& key_;
  const ChunkId id_;
  const ChunkLocation at_;
  const std::uint32_t bytes_;

  std::mutex mutex_;
  bool is_tried_ = false;
  std::optional<Bytes> plain_;
};

void Opener::add(const ChunkId& id, const ChunkLocation& at, std::uint32_t bytes) {
  const auto task = std::make_shared<Task>(segments_, *key_, id, at, bytes);
  PATCHFS_ASSERT(tasks_.emplace(id, task).second);
  ends_.emplace_back(read_bytes_ + life_bytes_, id);
  unstarted_.push_back(task);
  unread_bytes_ += bytes;
  unstarted_bytes_ += bytes;
  if (unstarted_bytes_ >= kBatchBytes) start();
}

void Opener::start() {
  if (unstarted_.empty() || unstarted_bytes_ < std::min(kBatchBytes, unread_bytes_ / 4)) return;
  unstarted_bytes_ = 0;
  delegate_([batch = std::exchange(unstarted_, {})] {
    for (const std::weak_ptr<Task>& wanted : batch) {
      if (const std::shared_ptr<Task> task = wanted.lock()) task->run();
    }
  });
}

std::shared_ptr<Opener::Task> Opener::extract(const ChunkId& id) {
  const auto entry = tasks_.extract(id);
  if (!entry) return nullptr;
  unread_bytes_ -= entry.mapped()->bytes();
  return entry.mapped();
}

std::optional<Bytes> Opener::take(const ChunkId& id) {
  const std::shared_ptr<Task> task = extract(id);
  return task ? task->take() : std::nullopt;
}

void Opener::note_read(std::size_t bytes) {
  read_bytes_ += bytes;
  for (; !ends_.empty() && ends_.front().first < read_bytes_; ends_.pop_front())
    extract(ends_.front().second);
}

}  // namespace patchfs
