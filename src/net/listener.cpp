#include "net/listener.h"

#include <fcntl.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <vector>

namespace patchfs {
namespace {

constexpr int kZapEnforceDomain = 93;  // A draft option, which zmq.h hides.

// The parts of a ZAP request.
constexpr std::size_t kZapRequestId = 1;
constexpr std::size_t kZapMechanism = 5;
constexpr std::size_t kZapClientKey = 6;

// A User-Id must be text.
constexpr std::size_t kUserIdBytes = 40;

std::string user_id_of(const PublicKey& key) {
  std::array<char, kUserIdBytes + 1> text{};
  return zmq_z85_encode(text.data(), key.data(), key.size());
}

// The sender chooses all else about a message. This was set by our ZAP handler.
PublicKey sender_of(zmq::message_t& part) {
  const char* const user_id = zmq_msg_gets(part.handle(), "User-Id");
  PATCHFS_ASSERT(user_id != nullptr && std::strlen(user_id) == kUserIdBytes);
  PublicKey key{};
  zmq_z85_decode(key.data(), user_id);
  return key;
}

// 0 if `fd` is no socket.
std::uint64_t cookie_of(int fd) {
  std::uint64_t cookie = 0;
  socklen_t size = sizeof(cookie);
  getsockopt(fd, SOL_SOCKET, SO_COOKIE, &cookie, &size);
  return cookie;
}

// A ROUTER cannot drop a peer, so we end the TCP connection under it. ZeroMQ's thread may close
// `fd` at any moment and the number be used again: hence the copy, and the cookie.
void shut_down(int fd, std::uint64_t cookie) {
  if (cookie == 0 || cookie_of(fd) != cookie) return;
  const Descriptor copy(fcntl(fd, F_DUPFD_CLOEXEC, 0));
  if (cookie_of(copy.get()) == cookie) shutdown(copy.get(), SHUT_RDWR);
}

}  // namespace

Listener::Listener(Hub& hub, Host& host)
    : hub_(hub),
      host_(host),
      zap_(hub, zmq::socket_type::rep),
      router_(hub, zmq::socket_type::router, ZMQ_EVENT_ACCEPTED | ZMQ_EVENT_DISCONNECTED) {
  // With no handler bound, or no domain enforced, CURVE would admit anyone.
  zap_.handle().bind("inproc://zeromq.zap.01");
  zmq::socket_t& router = router_.handle();
  router.set(zmq::sockopt::zap_domain, "patchfs");
  router.set(zmq::sockopt::integral_option<kZapEnforceDomain, int, true>{}, true);
  router.set(zmq::sockopt::curve_server, true);
  router.set(zmq::sockopt::curve_secretkey, view(hub.keys.secret_key));
  router.set(zmq::sockopt::router_mandatory, true);
}

Listener::~Listener() {
  for (const auto& [fd, connection] : connections_) {
    if (connection.line) connection.line->close();
  }
}

Result<void> Listener::bind(const Address& address) {
  const Result<std::vector<Address>> numeric = resolve(address);
  PATCHFS_TRY(numeric);
  try {
    router_.bind(numeric->front());
  } catch (const zmq::error_t& error) {
    return fail_to_listen(address, error.num());
  }
  return {};
}

void Listener::poll() {
  answer_handshakes();
  track_connections();
  for (int i = 0; i < kMessagesPerPoll; ++i) {
    Socket::Parts parts = router_.receive();
    if (parts.empty()) break;
    dispatch(parts);
  }
}

void Listener::beat() {
  for (auto it = connections_.begin(); it != connections_.end();) {
    Connection& connection = it->second;
    if (connection.line) connection.line->beat();
    const bool keep = connection.line ? connection.line->is_open()
                                      : ++connection.beats <= hub_.limits.silent_beats;
    it = keep ? std::next(it) : hang_up(it);
  }
}

void Listener::answer_handshakes() {
  for (int i = 0; i < kMessagesPerPoll; ++i) {
    const Socket::Parts request = zap_.receive();
    if (request.empty()) break;
    PATCHFS_ASSERT(request.size() > kZapClientKey &&
                   request[kZapMechanism].to_string_view() == "CURVE");
    const auto key = key_part<PublicKey>(request[kZapClientKey].to_string_view());
    const bool admitted = host_.is_contact(key);
    const std::string user_id = admitted ? user_id_of(key) : "";
    const std::array<ByteView, 5> reply{"1.0", request[kZapRequestId].to_string_view(),
                                        admitted ? "200" : "400", "", user_id};
    for (const ByteView part : reply) zap_.send(zmq::message_t(part), true);
    zap_.send({});  // No metadata.
  }
}

// ZeroMQ reports a disconnection before it closes the descriptor. So a cookie that we took too
// late, from another socket, is forgotten again before this returns.
void Listener::track_connections() {
  const std::uint64_t accepted_before = accepted_;
  while (const std::optional<TcpSocket::Event> event = router_.next_event()) {
    const auto gone = connections_.extract(event->fd);
    if (gone && gone.mapped().line) gone.mapped().line->close();
    if (event->kind == ZMQ_EVENT_ACCEPTED) {
      connections_[event->fd] = {.cookie = cookie_of(event->fd), .number = ++accepted_};
    }
  }
  if (accepted_ != accepted_before) enforce_limits();
}

// The oldest go first, so that strangers who connect and idle cannot lock contacts out.
void Listener::enforce_limits() {
  std::vector<Connections::iterator> unproved;
  for (auto it = connections_.begin(); it != connections_.end(); ++it) {
    if (!is_open(it->second.line)) unproved.push_back(it);
  }
  std::ranges::sort(unproved, std::greater(), [](auto it) { return it->second.number; });
  while (!unproved.empty() && (unproved.size() > hub_.limits.max_handshakes ||
                               connections_.size() > hub_.limits.max_connections)) {
    hang_up(unproved.back());
    unproved.pop_back();
  }
}

void Listener::dispatch(Socket::Parts& parts) {
  if (parts.size() != 2) return;
  const std::optional<Message> message = Message::parse(parts[1]);
  if (!message || message->kind == Message::Kind::ping) return;
  // ZAP ran only once, and the contact may have been removed since.
  const PublicKey key = sender_of(parts[1]);
  if (!host_.is_contact(key)) return;
  if (message->kind == Message::Kind::hello) {
    greet(key, *message, parts[0].to_string_view(), zmq_msg_get(parts[1].handle(), ZMQ_SRCFD));
  } else {
    host_.receive(key, *message);
  }
}

void Listener::greet(const PublicKey& key, const Message& hello, ByteView routing_id, int fd) {
  router_.stir_events();
  track_connections();
  const auto connection = connections_.find(fd);
  if (connection == connections_.end()) return;

  // A line is already there if this is a second hello, or if the first came late from a connection
  // that had the same descriptor.
  std::shared_ptr<Line>& line = connection->second.line;
  if (line && line->routing_id() == routing_id) return;
  if (line) line->close();
  line = std::make_shared<Line>(hub_, router_, Bytes(routing_id), fd, hello.lane);
  line->set_incarnation(hello.body);
  if (line->is_open()) host_.accept(key, hello.lane, line);
}

Listener::Connections::iterator Listener::hang_up(Connections::iterator connection) {
  shut_down(connection->first, connection->second.cookie);
  return connections_.erase(connection);
}

}  // namespace patchfs
