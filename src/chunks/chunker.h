// Content-defined chunking: an insertion moves only the boundaries near it.
#pragma once

#include <array>
#include <cstdint>

#include "core/bytes.h"
#include "crypto/identity.h"

namespace patchfs {

// No chunk has more plain bytes. Part of the format.
constexpr std::size_t kMaxChunkBytes = 256 * kKiB;

class Chunker {
 public:
  // Chunks have from a quarter of `average_bytes`, a power of two, to four times as many.
  Chunker(const Secret& seed, std::size_t average_bytes);

  // The length of the first chunk of `bytes`: all of them if no boundary comes earlier.
  // It saves time to say how many of them were `uncut` by an earlier call.
  [[nodiscard]] std::size_t cut(ByteView bytes, std::size_t uncut = 0) const;

 private:
  std::array<std::uint64_t, 256> gear_{};
  std::size_t average_bytes_;
};

}  // namespace patchfs
