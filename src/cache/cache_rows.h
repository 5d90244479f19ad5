// The keys and values of Table::cache.
//
//   'a'                        the sum of the 'u' rows
//   'c', chunk, inode, offset  (empty) a claim: a pinned file had this chunk there
//   'h', chunk                 its Heat, unless it is unused
//   'o', chunk                 the last patch of this node that names it, until that is safe
//   'p', link                  a pin: the directory and the sealed name that it was last seen at
//   'u', number, chunk         its bytes; these are the 'o' rows in the order of the log
#pragma once

#include "tree/patch.h"

namespace patchfs {

enum class CacheRow : std::uint8_t {
  account = 'a',
  claim = 'c',
  heat = 'h',
  owed = 'o',
  pin = 'p',
  unsent = 'u'
};

// The part of a file that lies in one chunk.
struct Portion {
  Id inode;
  std::uint64_t at = 0;
  ChunkId chunk{};
  std::uint32_t bytes = 0;  // That it takes on disk, if it does not compress.
};

// Requires: it lies in a chunk.
inline Portion portion_of(Id inode, const Extent& extent) {
  constexpr std::uint32_t kSealBytes = 96;
  return {inode, extent.at, extent.chunk.value_or(ChunkId{}), extent.length + kSealBytes};
}

}  // namespace patchfs
