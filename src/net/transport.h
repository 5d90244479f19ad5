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

// Only contacts get in, and a frame's `peer` is proven by the handshake. Whoever dialled, a
// connection carries both directions. No call blocks. Not thread-safe.
class Transport {
 public:
  // `listen` is HOST:PORT, or empty to dial out only.
  static Result<std::unique_ptr<Transport>> open(const TransportKeys& keys,
                                                 const std::string& listen);
  virtual ~Transport() = default;

  virtual void set_contacts(const std::vector<Contact>& contacts) = 0;

  // Dropped if there is no connection to that peer.
  virtual void send(Frame frame) = 0;

  // Returns some of the frames that have arrived, and keeps connections up. Call it when `fd` is
  // readable, and at `wake`.
  virtual std::vector<Frame> poll() = 0;
  [[nodiscard]] virtual int fd() const = 0;
  [[nodiscard]] virtual Instant wake() = 0;  // Ask again after each `send` or `poll`.
};

}  // namespace patchfs
