// What a node and its transport say to each other about peers.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "core/bytes.h"
#include "core/ids.h"

namespace patchfs {

// No frame is larger. A peer that sends a larger one is cut off.
constexpr std::size_t kMaxFrameBytes = 1 * kMiB;

// Each lane is a connection of its own, so that an urgent frame never queues behind bulk data.
// Frames of a lane arrive in order, but any may be lost, and a reconnect may reorder some.
enum class Lane : std::uint8_t { urgent, bulk };

struct Frame {
  PublicKey peer;  // The transport key of the sender or the addressee.
  Lane lane = Lane::urgent;
  Bytes bytes;
};

// Someone who may connect. We dial those that have an address.
struct Contact {
  PublicKey key;
  std::string address;  // HOST:PORT, or empty.

  bool operator==(const Contact&) const = default;
};

}  // namespace patchfs
