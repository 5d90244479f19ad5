#include "net/dialer.h"

#include <system_error>

namespace patchfs {
namespace {

constexpr int kEventKinds = ZMQ_EVENT_CONNECTED | ZMQ_EVENT_HANDSHAKE_SUCCEEDED |
                            ZMQ_EVENT_CONNECT_RETRIED | ZMQ_EVENT_DISCONNECTED;

// Never reached. With -1 instead, ZeroMQ would not report a failed dial.
constexpr int kReconnectMs = 24 * 60 * 60 * 1000;

// TCP repeats an unanswered dial after 1, 3, 7, 15... seconds. Starting again keeps the gaps short.
constexpr int kConnectBeats = 4;

// A ROUTER sends to whoever presents an id, so no other peer must be able to guess ours.
// Those that start with a zero byte are reserved.
Bytes random_routing_id() { return "r" + Bytes(view(random_secret()).substr(0, 16)); }

}  // namespace

Dialer::Dialer(Hub& hub, const PublicKey& peer, Address address, Lane lane)
    : hub_(hub), peer_(peer), address_(std::move(address)), lane_(lane) {
  dial();
}

Dialer::~Dialer() { hang_up(); }

void Dialer::poll(absl::FunctionRef<void(const Message&)> receive) {
  if (auto addresses = lookup_ ? lookup_->poll() : std::nullopt) {
    lookup_.reset();
    untried_ = *std::move(addresses);
    try_next_address();
  }
  while (const auto event = dealer_ ? dealer_->next_event() : std::nullopt) {
    if (event->kind == ZMQ_EVENT_CONNECTED) {
      tcp_fd_ = event->fd;
    } else if (event->kind == ZMQ_EVENT_HANDSHAKE_SUCCEEDED) {
      line_ = std::make_shared<Line>(hub_, *dealer_, Bytes(), tcp_fd_, lane_);
      dialling_ = false;
    } else if (line_) {
      line_->close();  // The DEALER stays until the next beat, for what it has received.
    } else {
      try_next_address();
    }
  }
  for (int i = 0; dealer_ && i < kMessagesPerPoll; ++i) {
    const Socket::Parts parts = dealer_->receive();
    if (parts.empty()) break;
    if (parts.size() != 1 || !line_) continue;
    if (const std::optional<Message> message = Message::parse(parts[0])) receive(*message);
  }
}

void Dialer::beat() {
  if (line_) line_->beat();
  if (is_open(line_) || lookup_) return;
  if (!dialling_) {
    dial();
  } else if (++dealer_beats_ > hub_.limits.silent_beats) {
    try_next_address();
  }
}

void Dialer::dial() {
  hang_up();
  if (address_.is_numeric()) {
    untried_ = {address_};
    try_next_address();
    return;
  }
  try {
    lookup_.emplace(hub_.bell, address_);
    dialling_ = true;
  } catch (const std::system_error&) {
    dialling_ = false;  // Out of threads or descriptors. The next beat tries again.
  }
}

void Dialer::try_next_address() {
  hang_up();
  while (!dealer_ && !untried_.empty()) {
    const Address address = std::move(untried_.front());
    untried_.erase(untried_.begin());
    try {
      connect(address);
    } catch (const std::exception&) {
      dealer_.reset();  // Out of descriptors, say. It counts as a dial that failed.
    }
  }
  dialling_ = dealer_.has_value();
}

void Dialer::connect(const Address& address) {
  zmq::socket_t& dealer = dealer_.emplace(hub_, zmq::socket_type::dealer, kEventKinds).handle();
  dealer.set(zmq::sockopt::curve_serverkey, view(peer_));
  dealer.set(zmq::sockopt::curve_publickey, view(hub_.keys.public_key));
  dealer.set(zmq::sockopt::curve_secretkey, view(hub_.keys.secret_key));
  dealer.set(zmq::sockopt::routing_id, random_routing_id());
  dealer.set(zmq::sockopt::reconnect_ivl, kReconnectMs);
  dealer.set(zmq::sockopt::connect_timeout,
             static_cast<int>(kConnectBeats * hub_.limits.beat / std::chrono::milliseconds(1)));
  dealer_->connect(address);
  dealer_beats_ = 0;
}

void Dialer::hang_up() {
  if (line_) line_->close();
  line_.reset();
  dealer_.reset();
}

}  // namespace patchfs
