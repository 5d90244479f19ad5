#include "chunks/sealer.h"

#include <mutex>

#include "chunks/sealed_chunk.h"

namespace patchfs {
namespace {

constexpr std::size_t kSliceBytes = 1 * kMiB;

}  // namespace

// No other thread knows of it until it is full or its batch has ended.
class Sealer::Slice {
 public:
  explicit Slice(const VolumeKey& key) : key_(key) {}

  std::size_t add(const ChunkId& id, std::shared_ptr<const Bytes> plain) {
    plain_bytes_ += plain->size();
    chunks_.push_back({id, std::move(plain)});
    return chunks_.size() - 1;
  }
  [[nodiscard]] bool is_full() const { return plain_bytes_ >= kSliceBytes; }

  void seal() {
    std::call_once(once_, [this] {
      for (Chunk& chunk : chunks_) chunk.sealed = seal_chunk(key_, chunk.id, *chunk.plain);
    });
  }

  Bytes take(std::size_t index) {
    seal();
    Chunk& chunk = chunks_.at(index);
    return chunk.sealed.empty() ? seal_chunk(key_, chunk.id, *chunk.plain)
                                : std::exchange(chunk.sealed, {});
  }

 private:
  struct Chunk {
    ChunkId id;
    std::shared_ptr<const Bytes> plain;
    Bytes sealed;  // Until it is taken.
  };

  const VolumeKey& key_;
  std::vector<Chunk> chunks_;
  std::size_t plain_bytes_ = 0;
  std::once_flag once_;
};

Bytes Sealer::Ticket::take() const { return slice->take(index); }

Sealer::Ticket Sealer::add(const ChunkId& id, std::shared_ptr<const Bytes> plain) {
  if (!filling_) filling_ = std::make_shared<Slice>(*key_);
  Ticket ticket{filling_, filling_->add(id, std::move(plain))};
  if (filling_->is_full()) full_.push_back(std::exchange(filling_, nullptr));
  return ticket;
}

void Sealer::call_help() {
  for (const std::weak_ptr<Slice>& wanted : std::exchange(full_, {})) {
    delegate_([wanted] {
      if (const std::shared_ptr<Slice> alive = wanted.lock()) alive->seal();
    });
  }
}

void Sealer::end_batch() {
  filling_.reset();
  full_.clear();
}

}  // namespace patchfs
