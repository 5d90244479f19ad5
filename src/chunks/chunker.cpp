#include "chunks/chunker.h"

#include <algorithm>
#include <bit>

#include "crypto/hash.h"

namespace patchfs {

Chunker::Chunker(const Secret& seed, std::size_t average_bytes) : average_bytes_(average_bytes) {
  PATCHFS_ASSERT(std::has_single_bit(average_bytes));
  PATCHFS_ASSERT(average_bytes >= 4 && 4 * average_bytes <= kMaxChunkBytes);
  for (std::size_t byte = 0; byte < gear_.size(); ++byte) {
    const Digest digest = chain(seed, make_key(static_cast<std::uint8_t>(byte)));
    gear_[byte] = key_part<std::uint64_t>(view(digest));
  }
}

// A gear hash depends on the last 64 bytes alone, and a boundary is where it falls below a limit.
// The limit is low at first and then high, which keeps lengths near the average.
std::size_t Chunker::cut(ByteView bytes, std::size_t uncut) const {
  constexpr std::size_t kWindowBytes = 64;
  const std::size_t end = std::min(bytes.size(), 4 * average_bytes_);
  const std::uint8_t* const data = raw(bytes);
  std::size_t length =
      std::min(end, std::max(average_bytes_ / 4 + kWindowBytes, uncut) - kWindowBytes);
  std::uint64_t hash = 0;
  // The earlier call may have ended right at a boundary.
  while (length + 1 < uncut) hash = 2 * hash + gear_[data[length++]];
  const auto finds_boundary = [&](std::size_t until, std::uint64_t one_in) {
    const std::uint64_t limit = UINT64_MAX / one_in;
#pragma GCC unroll 4
    while (length < until) {
      hash = 2 * hash + gear_[data[length++]];
      if (hash < limit) return true;
    }
    return false;
  };
  if (!finds_boundary(std::min(end, average_bytes_ * 5 / 8), 2 * average_bytes_)) {
    finds_boundary(end, average_bytes_ / 2);
  }
  return length;
}

}  // namespace patchfs
