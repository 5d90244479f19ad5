#pragma once

#include "crypto/hash.h"
#include "tree/patch.h"

namespace patchfs {

// The files of one incarnation get consecutive numbers from a random start, so they never collide
// with each other, and with another incarnation's only if two such runs overlap within 2^63.
inline std::uint64_t inode_number(Id inode) {
  if (inode == kRoot) return 1;
  return (checksum(make_key(inode.incarnation)) + inode.number) & INT64_MAX;
}

}  // namespace patchfs
