// One proven connection to a peer, whichever side dialled it, and the messages that it carries.
#pragma once

#include <atomic>
#include <memory>
#include <optional>

#include "core/frame.h"
#include "net/socket.h"

namespace patchfs {

// On the wire it has one part: a tag byte, which is 2 * kind + lane, and then the body.
struct Message {
  enum class Kind : std::uint8_t {
    hello,  // The first in each direction. The body is the sender's incarnation.
    ping,   // No body, and no answer.
    frame,
  };

  Kind kind;
  Lane lane;
  ByteView body;

  // The body points into `part`. A kind that we do not know gives nothing.
  static std::optional<Message> parse(const zmq::message_t& part);
};

// What a waiting frame counts towards `max_queued_bytes`. Even an empty one takes memory.
constexpr std::size_t queued_size(ByteView frame) { return frame.size() + 64; }

// Whoever owns the socket closes the line before the socket goes, and ends the TCP connection once
// the line is closed.
class Line {
 public:
  // Says hello. `routing_id` is empty on a DEALER.
  Line(const Hub& hub, Socket& socket, Bytes routing_id, int tcp_fd, Lane lane);

  [[nodiscard]] bool is_open() const { return socket_ != nullptr; }
  void close() { socket_ = nullptr; }

  void send(ByteView frame) { send(Message::Kind::frame, frame); }

  // Pings if it is idle, and closes if it is silent.
  void beat();

  [[nodiscard]] const Bytes& routing_id() const { return routing_id_; }

  // The peer's. Empty until its hello has come.
  [[nodiscard]] const Bytes& incarnation() const { return incarnation_; }
  void set_incarnation(ByteView incarnation) { incarnation_ = incarnation; }

 private:
  void send(Message::Kind kind, ByteView body);

  const TransportLimits& limits_;
  Socket* socket_;
  Bytes routing_id_;
  int tcp_fd_;
  Lane lane_;
  Bytes incarnation_;
  bool idle_ = true;  // No frame was sent since the last beat.
  std::shared_ptr<std::atomic<std::size_t>> queued_bytes_;  // ZeroMQ's thread counts it down.
};

inline bool is_open(const std::shared_ptr<Line>& line) { return line && line->is_open(); }

}  // namespace patchfs
