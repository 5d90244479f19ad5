// From extents to bytes.
#pragma once

#include <functional>

#include "chunks/chunk_store.h"
#include "tree/state.h"
#include "volume/pieces.h"

namespace patchfs {

class Reader {
 public:
  using Fetch = std::function<void(const ChunkId&)>;
  // With the latter, a read fails at a chunk that is neither open nor about to be opened ahead.
  enum class Effort : std::uint8_t { any, opened_chunks };

  Reader(ChunkStore& chunks, const VolumeKey& key, Fetch fetch)
      : chunks_(chunks), key_(key), fetch_(std::move(fetch)) {}

  // Short only at the end of the version. If chunks are not here, asks for all of them and fails
  // with resource_unavailable_try_again.
  Result<Pieces> read(const View& tree, const Version& version, std::uint64_t offset,
                      std::size_t length, Effort effort = Effort::any);

 private:
  Result<std::shared_ptr<const Bytes>> source_of(const Extent& extent);

  ChunkStore& chunks_;
  const VolumeKey& key_;
  Fetch fetch_;
};

}  // namespace patchfs
