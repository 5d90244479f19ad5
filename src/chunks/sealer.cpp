#include "chunks/sealer.h"

#include <mutex>

#include "chunks/sealed_chunk.h"

namespace patchfs {
namespace {

constexpr std::size_t kSliceBytes = 1 * kMiB;

}  // namespace

// No other thread knows of it until it is full.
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

void Sealer::add(const ChunkId& id, std::shared_ptr<const Bytes> plain) {
  if (slices_.empty() || slices_.back()->is_full())
    slices_.push_back(std::make_shared<Slice>(*key_));
  Slice& slice = *slices_.back();
  places_.emplace_back(&slice, slice.add(id, std::move(plain)));
}

void Sealer::call_help() {
  for (; delegated_ < slices_.size() && slices_[delegated_]->is_full(); ++delegated_) {
    delegate_([wanted = std::weak_ptr(slices_[delegated_])] {
      if (const std::shared_ptr<Slice> alive = wanted.lock()) alive->seal();
    });
  }
}

Bytes Sealer::take(std::size_t index) {
  const auto& [slice, place] = places_.at(index);
  return slice->take(place);
}

}  // namespace patchfs
