// A chunk store with all that a node puts around it.
#pragma once

#include <optional>
#include <random>

#include "chunks/chunk_store.h"
#include "store/store.h"

namespace patchfs {

inline Bytes noise(std::uint64_t seed, std::size_t length) {
  std::mt19937_64 random(seed);
  Bytes bytes;
  while (bytes.size() < length) put(bytes, std::uint64_t{random()});
  bytes.resize(length);
  return bytes;
}

inline const VolumeKey& test_key() {
  init_crypto();
  static const VolumeKey key(Secret{1});
  return key;
}

constexpr SegmentId kFirst{1};
constexpr std::uint32_t kPlainBytes = 1000;

inline Bytes plain(std::uint64_t number) { return noise(number, kPlainBytes); }
inline ChunkId id_of(std::uint64_t number) { return test_key().chunk_id(plain(number)); }

class Rig {
 public:
  Rig(Database& database, Segments& segments, ChunkTuning tuning,
      const VolumeKey* key = &test_key(), Delegate delegate = never_run)
      : database_(database),
        segments_(segments),
        tuning_(tuning),
        key_(key),
        delegate_(std::move(delegate)) {
    restart();
  }

  ChunkStore* operator->() { return &*chunks_; }

  // Loses all that is not committed.
  void restart() {
    chunks_.reset();
    database_.refresh();
    chunks_.emplace(store_.emplace(database_).rows(), segments_, key_, tuning_, delegate_);
  }

  // The steps of a commit, in order.
  void freeze() {
    work_ = &chunks_->freeze();
    frozen_ = &store_->freeze();
  }
  Result<void> write() {
    return write_chunks(*work_).map([&](WriteSet rows) { placed_ = std::move(rows); });
  }
  void commit_rows() { PATCHFS_ASSERT(database_.commit({frozen_, &placed_}).has_value()); }
  void drop() { drop_segments(*work_); }
  void thaw() {
    store_->thaw();
    chunks_->thaw();
  }

  void finish_commit() {
    PATCHFS_ASSERT(write().has_value());
    commit_rows();
    drop();
    thaw();
  }
  void commit() {
    freeze();
    finish_commit();
  }

  // Compacts, and commits only when there is something to commit, as an idle node does.
  void settle() {
    for (int round = 0;; ++round) {
      PATCHFS_ASSERT(round < 10000);
      while (chunks_->compact()) {
      }
      if (store_->rows().writes().memory_bytes + chunks_->usage().unfrozen_bytes == 0) return;
      commit();
    }
  }

  bool add(ByteView bytes) { return chunks_->add(bytes, test_key().chunk_id(bytes)); }
  ChunkId keep(ByteView bytes) {
    const ChunkId id = test_key().chunk_id(bytes);
    chunks_->add(bytes, id);
    chunks_->retain(id);
    return id;
  }
  bool reads(ByteView bytes) {
    const auto read = chunks_->read(test_key().chunk_id(bytes));
    return read && **read == bytes;
  }

 private:
  Database& database_;
  Segments& segments_;
  ChunkTuning tuning_;
  const VolumeKey* key_;
  Delegate delegate_;
  std::optional<Store> store_;
  std::optional<ChunkStore> chunks_;
  ChunkWork* work_ = nullptr;
  const WriteSet* frozen_ = nullptr;
  WriteSet placed_;
};

}  // namespace patchfs
