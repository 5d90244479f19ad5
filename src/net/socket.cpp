#include "net/socket.h"

#include <cerrno>
#include <cstring>

namespace patchfs {
namespace {

constexpr std::size_t kIncarnationBytes = 8;

// ZeroMQ's default allows for 170 dialled peers. Descriptors run out before this does.
constexpr int kMaxSockets = 32768;

// ZeroMQ measures a message as it is on the wire: with our tag, and in CURVE's envelope.
constexpr std::int64_t kMaxWireBytes = kMaxFrameBytes + 1 + 33;

// Of one connection. With that many unread, TCP holds the sender back.
constexpr int kMaxUnreadMessages = 128;

template <class Call>
bool succeeds(Call call) {
  while (call() < 0) {
    if (errno != EINTR) return false;
  }
  return true;
}

}  // namespace

Hub::Hub(const TransportKeys& own_keys, const TransportLimits& own_limits)
    : keys(own_keys),
      limits(own_limits),
      incarnation(view(random_secret()).substr(0, kIncarnationBytes)),
      context(1, kMaxSockets) {}

Socket::Socket(Hub& hub, zmq::socket_type type)
    : socket_(hub.context, type), watch_(hub.bell, socket_.get(zmq::sockopt::fd)) {
  socket_.set(zmq::sockopt::linger, 0);
  socket_.set(zmq::sockopt::sndhwm, 0);
}

// ZMQ_FD is edge-triggered, and any call on the socket may swallow the edge. So each one stirs it,
// and only a receive that finds nothing settles it.
zmq::socket_t& Socket::handle() {
  watch_.stir();
  return socket_;
}

bool Socket::send(zmq::message_t part, bool more) {
  const int flags = ZMQ_DONTWAIT | (more ? ZMQ_SNDMORE : 0);
  return succeeds([&] { return zmq_msg_send(part.handle(), handle().handle(), flags); });
}

Socket::Parts Socket::receive() {
  Parts parts;
  while (watch_.is_stirred() && (parts.empty() || parts.back().more())) {
    zmq::message_t part;
    if (!succeeds([&] { return zmq_msg_recv(part.handle(), socket_.handle(), ZMQ_DONTWAIT); })) {
      watch_.settle();
      return {};
    }
    parts.push_back(std::move(part));
  }
  return parts;
}

TcpSocket::TcpSocket(Hub& hub, zmq::socket_type type, int event_kinds)
    : Socket(hub, type), monitor_(hub, zmq::socket_type::pair) {
  handle().set(zmq::sockopt::maxmsgsize, kMaxWireBytes);
  handle().set(zmq::sockopt::rcvhwm, kMaxUnreadMessages);

  // ZeroMQ's thread blocks on an event that it cannot queue, so the reader has no limit, is there
  // before the first event, and stays until after the last.
  const std::string name = fmt::format("inproc://monitor-{}", ++hub.monitors_made);
  monitor_.handle().set(zmq::sockopt::rcvhwm, 0);
  if (zmq_socket_monitor(handle().handle(), name.c_str(), event_kinds) != 0) throw zmq::error_t();
  monitor_.handle().connect(name);
}

TcpSocket::~TcpSocket() { zmq_socket_monitor(handle().handle(), nullptr, 0); }

void TcpSocket::bind(const Address& address) { handle().bind(endpoint_for(address)); }

void TcpSocket::connect(const Address& address) { handle().connect(endpoint_for(address)); }

std::optional<TcpSocket::Event> TcpSocket::next_event() {
  const Parts parts = monitor_.receive();
  if (parts.empty()) return std::nullopt;
  Event event{};
  PATCHFS_ASSERT(parts[0].size() == sizeof(event.kind) + sizeof(event.fd));
  std::memcpy(&event.kind, parts[0].data(), sizeof(event.kind));
  std::memcpy(&event.fd, parts[0].data<char>() + sizeof(event.kind), sizeof(event.fd));
  return event;
}

std::string TcpSocket::endpoint_for(const Address& address) {
  handle().set(zmq::sockopt::ipv6, address.host.find(':') != std::string::npos);
  return "tcp://" + address.text();
}

}  // namespace patchfs
