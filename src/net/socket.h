// ZeroMQ sockets that never block and never miss a wake-up.
#pragma once

#include <zmq.hpp>

#include <cstdint>
#include <optional>
#include <vector>

#include "core/address.h"
#include "net/doorbell.h"
#include "net/transport.h"

namespace patchfs {

// What the parts of one transport share. It outlives them.
struct Hub {
  Hub(const TransportKeys& own_keys, const TransportLimits& own_limits);

  TransportKeys keys;
  TransportLimits limits;
  Bytes incarnation;  // Random, so that a peer can tell that we have restarted.
  zmq::context_t context;
  Doorbell bell;
  std::uint64_t monitors_made = 0;
};

// One poll takes this many messages from a socket at most, so that its caller gets on.
constexpr int kMessagesPerPoll = 64;

// Its owner must call `receive` in every poll. Setting it up may throw zmq::error_t or
// std::system_error.
class Socket {
 public:
  using Parts = std::vector<zmq::message_t>;

  Socket(Hub& hub, zmq::socket_type type);

  // For options, and to bind or connect.
  zmq::socket_t& handle();

  // False if the connection is gone. The queue has no limit: the caller keeps one.
  bool send(zmq::message_t part, bool more = false);

  // The next message, or no parts.
  Parts receive();

  // Makes `receive` look, although the doorbell has not rung yet.
  void stir() { watch_.stir(); }

 private:
  zmq::socket_t socket_;
  Doorbell::Watch watch_;
};

// A ROUTER or a DEALER, which also reports on its TCP connections.
class TcpSocket : public Socket {
 public:
  struct Event {
    std::uint16_t kind;  // ZMQ_EVENT_...
    int fd;              // For some kinds. It stays ZeroMQ's, which may have closed it since.
  };

  TcpSocket(Hub& hub, zmq::socket_type type, int event_kinds);
  ~TcpSocket();

  // Both take numeric addresses: ZeroMQ would look a name up on the thread that serves all peers.
  void bind(const Address& address);
  void connect(const Address& address);

  // Call in every poll, until there is none.
  std::optional<Event> next_event();
  void stir_events() { monitor_.stir(); }

 private:
  std::string endpoint_for(const Address& address);

  Socket monitor_;
};

}  // namespace patchfs
