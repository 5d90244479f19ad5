// A slow, distant link for real daemons: a TCP relay that delays, paces and cuts.
#pragma once

#include <sys/socket.h>

#include <array>
#include <cstdint>
#include <deque>
#include <list>

#include "core/address.h"
#include "core/bytes.h"
#include "core/clock.h"
#include "core/descriptor.h"
#include "core/result.h"

namespace patchfs {

// Both apply to each direction by itself.
struct Shape {
  Duration delay{};                    // One way.
  std::uint64_t bytes_per_second = 0;  // Shared fairly by all connections. 0 is no limit.
};

// The bytes that have been delivered.
struct Relayed {
  std::uint64_t forward_bytes = 0;  // From those who dial the link, to its target.
  std::uint64_t backward_bytes = 0;
};

// It holds only the bytes that are on their way; the rest wait in their senders' sockets. TCP's own
// handshake is not delayed, and nothing is lost but by a cut. Not thread-safe.
class Shaper {
 public:
  // If the port of `listen` is 0, the kernel picks one.
  static Result<Shaper> open(const Address& listen, const Address& target, Shape shape);

  // Relays until `interrupt_fd` is readable.
  void run(int interrupt_fd);

  // Resets every connection, and each new one until `heal`. What was on its way is lost.
  void cut();
  void heal() { is_cut_ = false; }

  [[nodiscard]] std::uint16_t port() const;
  [[nodiscard]] Relayed relayed() const;

 private:
  enum Direction : std::uint8_t { forward, backward };
  static constexpr std::array kDirections{forward, backward};

  struct Piece {
    Instant due;
    Bytes bytes;  // Empty at the end of the stream.
  };

  // One direction of one connection.
  struct Stream {
    Descriptor source;  // The opposite stream delivers to it.
    std::deque<Piece> pieces;
    std::uint64_t held_bytes = 0;
    std::uint64_t last_turn = 0;
    bool readable = true;
    bool blocked = false;  // The receiver's socket is full.
    bool ended = false;    // Nothing more will be read.
    bool failed = false;   // It ended with an error, which is passed on as a reset.
  };
  using Connection = std::array<Stream, 2>;

  // One direction of the link.
  struct Wire {
    Instant free_at;  // When the last piece has been sent in full.
    std::uint64_t turns = 0;
    std::uint64_t delivered_bytes = 0;
  };

  struct SocketAddress {
    sockaddr_storage storage{};
    socklen_t size = sizeof(storage);

    static Result<SocketAddress> of(const Address& address);
    sockaddr* get() { return reinterpret_cast<sockaddr*>(&storage); }
  };

  Shaper(Descriptor listener, const SocketAddress& target, Shape shape);

  [[nodiscard]] bool has_room(const Stream& stream) const;
  void accept_one();
  void transmit(Direction direction, Instant now);
  void take_piece(Stream& stream, Wire& wire, Instant now);
  void deliver(Connection& connection, Direction direction, Instant now);
  [[nodiscard]] bool wait(int interrupt_fd);

  Descriptor listener_;
  SocketAddress target_;
  Shape shape_;
  Bytes scratch_;               // As long as one piece.
  std::uint64_t window_bytes_;  // The most that one stream holds.
  bool is_cut_ = false;
  std::array<Wire, 2> wires_;
  std::list<Connection> connections_;
};

}  // namespace patchfs
