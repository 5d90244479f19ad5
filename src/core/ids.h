// The names of things: nodes, patches and what they make, chunks, and places in the queue.
#pragma once

#include <compare>
#include <cstdint>
#include <utility>

#include "core/bytes.h"

namespace patchfs {

enum class NodeId : std::uint64_t {};

using ChunkId = Fixed<16>;    // A keyed hash of the chunk's plain bytes.
using PublicKey = Fixed<32>;  // For signatures, or for the transport.

// Names a patch, and the inode, link, body and version that it makes. Ids that one daemon makes
// sort by age, which keeps the rows of new files together on disk.
struct Id {
  static constexpr std::size_t kBytes = 16;

  std::uint64_t incarnation = 0;  // Drawn at each start of a daemon, and never zero.
  std::uint64_t number = 0;       // The patch's number in its log.

  auto operator<=>(const Id&) const = default;
  explicit operator bool() const { return *this != Id{}; }

  template <class H>
  friend H AbslHashValue(H hash, const Id& id) {
    return H::combine(std::move(hash), id.incarnation, id.number);
  }
};

// A patch's place in the queue. It is later than every stamp that its author held.
struct Stamp {
  static constexpr std::size_t kBytes = 20;

  std::uint32_t epoch = 0;    // Rises to leave behind times from a clock that ran ahead.
  std::uint64_t time_ns = 0;  // Hybrid logical time: the wall clock, or one more than the last.
  NodeId node{};

  auto operator<=>(const Stamp&) const = default;
  explicit operator bool() const { return *this != Stamp{}; }
};

constexpr Stamp kEndOfTime{UINT32_MAX, UINT64_MAX, NodeId{UINT64_MAX}};

inline void put(Bytes& out, Id id) { put(out, id.incarnation, id.number); }
inline void take(ByteView& in, Id& id) {
  take(in, id.incarnation);
  take(in, id.number);
}

inline void put(Bytes& out, const Stamp& stamp) {
  put(out, stamp.epoch, stamp.time_ns, static_cast<std::uint64_t>(stamp.node));
}
inline void take(ByteView& in, Stamp& stamp) {
  take(in, stamp.epoch);
  take(in, stamp.time_ns);
  take(in, stamp.node);
}

}  // namespace patchfs
