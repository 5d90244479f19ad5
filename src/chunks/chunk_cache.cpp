#include "chunks/chunk_cache.h"

namespace patchfs {
namespace {

std::size_t cost_of(const Bytes& plain) {
  constexpr std::size_t kOverheadBytes = 192;
  return plain.size() + kOverheadBytes;
}

}  // namespace

std::shared_ptr<const Bytes> ChunkCache::find(const ChunkId& id) {
  const auto entry = entries_.find(id);
  if (entry == entries_.end()) return nullptr;
  newest_first_.splice(newest_first_.begin(), newest_first_, entry->second);
  return entry->second->plain;
}

void ChunkCache::insert(const ChunkId& id, std::shared_ptr<const Bytes> plain) {
  erase(id);
  used_bytes_ += cost_of(*plain);
  newest_first_.push_front({id, std::move(plain)});
  entries_.emplace(id, newest_first_.begin());
  while (used_bytes_ > capacity_bytes_) erase(newest_first_.back().id);
}

void ChunkCache::erase(const ChunkId& id) {
  const auto entry = entries_.extract(id);
  if (!entry) return;
  used_bytes_ -= cost_of(*entry.mapped()->plain);
  newest_first_.erase(entry.mapped());
}

}  // namespace patchfs
