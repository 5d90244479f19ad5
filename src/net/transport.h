// Frames to and from peers, over ZeroMQ with CURVE.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "core/clock.h"
#include "core/frame.h"
#include "core/result.h"
#include "crypto/identity.h"

namespace patchfs {

// Besides these, a frame has at most kMaxFrameBytes, and a peer may have dialled one connection for
// each lane: a newer one replaces it.
struct TransportLimits {
  // Each beat, idle connections are pinged and lost ones are dialled again.
  Duration beat = std::chrono::seconds(1);
  // A connection is dead once no byte has come for this many beats. So is a handshake that long.
  int silent_beats = 15;

  // Accepted connections, and those of them that have not yet proved a contact's key. Past either
  // limit, the oldest unproved one is closed. Each takes a file descriptor; a dial takes four.
  std::size_t max_connections = 4096;
  std::size_t max_handshakes = 256;

  // Of frames that wait to be sent, for one lane of one peer. Further ones are dropped.
  std::size_t max_queued_bytes = 128 * kMiB;
};

// Only contacts get in, and a frame's `peer` is proven by the handshake. Whoever dialled, a
// connection carries both directions. No call blocks, but `open` on a name to look up. Frames that
// are unsent at destruction are lost. Not thread-safe.
class Transport {
 public:
  // `listen` is HOST:PORT, or empty to dial out only.
  static Result<std::unique_ptr<Transport>> open(const TransportKeys& keys,
                                                 const std::string& listen,
                                                 const TransportLimits& limits = {});
  virtual ~Transport() = default;

  // Contacts that stay as they were keep their connections. An address that does not parse is none.
  virtual void set_contacts(const std::vector<Contact>& contacts) = 0;

  // Dropped if there is no connection to that peer, and none is being made.
  // Requires: at most kMaxFrameBytes.
  virtual void send(Frame frame) = 0;

  // Returns some of the frames that have arrived, and keeps connections up. Call it when `fd` is
  // readable, and at `wake`. At any other time it makes no system call; `wake` never makes one.
  virtual std::vector<Frame> poll() = 0;
  [[nodiscard]] virtual int fd() const = 0;
  [[nodiscard]] virtual Instant wake() = 0;  // Ask again after each other call. May be past.
};

}  // namespace patchfs
