#include "chunks/opener.h"

#include <mutex>
#include <thread>

#include "chunks/sealed_chunk.h"

namespace patchfs {
namespace {

// Waking a thread costs as much as opening a small chunk.
constexpr std::uint64_t kBatchBytes = 256 * kKiB;
// A chunk of which less is wanted is not kept, so that `unread_bytes` bounds the memory.
constexpr std::size_t kLeastWantedShare = 4;
// A thread that is this far ahead lets others go first after each chunk, or the reader would wait
// for a core through a whole batch. It must not when it is behind: on a busy machine it would never
// catch up.
constexpr std::uint64_t kAmpleBytes = 3 * kMiB;

}  // namespace

class Opener::Task {
 public:
  Task(std::shared_ptr<Common> common, const ChunkId& id, const ChunkLocation& at,
       std::uint32_t bytes)
      : common_(std::move(common)), id_(id), at_(at), bytes_(bytes) {}
  ~Task() {
    if (has_run_) common_->ahead_bytes -= bytes_;
  }

  [[nodiscard]] std::uint32_t bytes() const { return bytes_; }

  // Returns how far ahead of the readers that leaves the threads, or 0 if it was too late.
  std::uint64_t run() {
    const std::unique_lock lock(mutex_, std::try_to_lock);
    if (!lock) return 0;
    open();
    if (plain_ && plain_->size() > kLeastWantedShare * bytes_) plain_.reset();
    has_run_ = true;
    return common_->ahead_bytes += bytes_;
  }

  std::optional<Bytes> take() {
    const std::lock_guard lock(mutex_);
    open();
    return std::move(plain_);
  }

 private:
  void open() {
    if (std::exchange(is_tried_, true)) return;
    const Result<Bytes> sealed = common_->segments.read_local(at_.segment, at_.offset, at_.length);
    // The box proves itself, and a checksum before it would slow large reads by a sixth.
    if (sealed && stated_chunk_id(*sealed) == id_) plain_ = open_chunk(*common_->key, *sealed);
  }

  const std::shared_ptr<Common> common_;
  const ChunkId id_;
  const ChunkLocation at_;
  const std::uint32_t bytes_;

  std::mutex mutex_;
  bool is_tried_ = false;
  bool has_run_ = false;
  std::optional<Bytes> plain_;
};

void Opener::add(const ChunkId& id, const ChunkLocation& at, std::uint32_t bytes) {
  const auto task = std::make_shared<Task>(common_, id, at, bytes);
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
      const std::shared_ptr<Task> task = wanted.lock();
      if (task && task->run() >= kAmpleBytes) std::this_thread::yield();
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
