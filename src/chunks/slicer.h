// Cuts a run of bytes into chunks and names them, bit by bit as it grows.
#pragma once

#include <vector>

#include "chunks/chunker.h"
#include "crypto/volume_key.h"

namespace patchfs {

class Slicer {
 public:
  struct Slice {
    std::size_t length = 0;
    ChunkId id{};
  };

  Slicer(const VolumeKey& key, std::size_t average_bytes)
      : chunker_(key.chunker_seed(), average_bytes), namer_(key.chunk_namer()) {}

  // Each of these requires that `run` begins with the one before, less the slices that were taken.
  void advance(ByteView run);
  // All but the last, which more bytes could lengthen.
  std::vector<Slice> take_ended(ByteView run);
  std::vector<Slice> take_all(ByteView run);

  void start_anew();

 private:
  Chunker chunker_;
  ChunkNamer namer_;
  std::vector<Slice> ended_;
  std::size_t ended_bytes_ = 0;
  std::size_t named_bytes_ = 0;  // After those.
};

}  // namespace patchfs
