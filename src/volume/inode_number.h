#pragma once

#include "crypto/hash.h"
#include "tree/patch.h"

namespace patchfs {

// The files of one incarnation get consecutive numbers from a random start, so they never collide
// with each other, and with another incarnation's only if two such runs overlap within 2^63.
// In the past each has another, by its Vintage::label.
inline std::uint64_t inode_number(Id inode, std::uint64_t label = 0) {
  if (label != 0) return (label + inode_number(inode)) & INT64_MAX;
  if (inode == kRoot) return 1;
  return (checksum(make_key(inode.incarnation)) + inode.number) & INT64_MAX;
}

inline std::uint64_t label_of(ByteView name, const Stamp& snapshot) {
  return checksum(make_key(snapshot, name)) | 1;
}

}  // namespace patchfs
