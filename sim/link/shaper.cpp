#include "sim/link/shaper.h"

#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <vector>

namespace patchfs {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t kMaxConnections = 256;
constexpr std::uint64_t kMaxWindowBytes = 256 * kMiB;
constexpr std::uint64_t kUnpacedWindowBytes = 64 * kMiB;

// A piece takes this long to send, which is both how often we wake and how long a turn lasts.
constexpr Duration kTurn = 2ms;
constexpr std::uint64_t kMinPieceBytes = 512;
constexpr std::uint64_t kMaxPieceBytes = 256 * kKiB;

// If we wake late, this much of the wire's time is made up.
constexpr Duration kCatchUp = 10ms;

// The bytes that `shape` sends in `time`, within limits.
std::uint64_t bytes_in(Duration time, Shape shape, std::uint64_t least, std::uint64_t most) {
  if (shape.bytes_per_second == 0) return most;
  const double bytes =
      std::chrono::duration<double>(time).count() * static_cast<double>(shape.bytes_per_second);
  return std::max(least, static_cast<std::uint64_t>(std::min(bytes, static_cast<double>(most))));
}

Descriptor tcp_socket(int family) {
  return Descriptor(socket(family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
}

void enable(const Descriptor& socket, int level, int option) {
  const int on = 1;
  setsockopt(socket.get(), level, option, &on, sizeof(on));
}

void reset_on_close(const Descriptor& socket) {
  const linger at_once{.l_onoff = 1, .l_linger = 0};
  setsockopt(socket.get(), SOL_SOCKET, SO_LINGER, &at_once, sizeof(at_once));
}

}  // namespace

Result<Shaper::SocketAddress> Shaper::SocketAddress::of(const Address& address) {
  const Result<std::vector<Address>> numeric = resolve(address);
  PATCHFS_TRY(numeric);
  const addrinfo hints{.ai_flags = AI_NUMERICHOST, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  const int code = getaddrinfo(numeric->front().host.c_str(), std::to_string(address.port).c_str(),
                               &hints, &found);
  PATCHFS_ASSERT(code == 0);
  SocketAddress result{.size = found->ai_addrlen};
  std::memcpy(&result.storage, found->ai_addr, found->ai_addrlen);
  freeaddrinfo(found);
  return result;
}

Result<Shaper> Shaper::open(const Address& listen, const Address& target, Shape shape) {
  Result<SocketAddress> local = SocketAddress::of(listen);
  PATCHFS_TRY(local);
  const Result<SocketAddress> remote = SocketAddress::of(target);
  PATCHFS_TRY(remote);

  Descriptor listener = tcp_socket(local->storage.ss_family);
  if (!listener) return fail_to_listen(listen, errno);
  enable(listener, SOL_SOCKET, SO_REUSEADDR);
  if (bind(listener.get(), local->get(), local->size) != 0 ||
      ::listen(listener.get(), SOMAXCONN) != 0) {
    return fail_to_listen(listen, errno);
  }
  return Shaper(std::move(listener), *remote, shape);
}

Shaper::Shaper(Descriptor listener, const SocketAddress& target, Shape shape)
    : listener_(std::move(listener)),
      target_(target),
      shape_(shape),
      scratch_(bytes_in(kTurn, shape, kMinPieceBytes, kMaxPieceBytes), '\0'),
      window_bytes_(shape.bytes_per_second == 0
                        ? kUnpacedWindowBytes
                        : bytes_in(2 * (shape.delay + kCatchUp), shape, kMiB, kMaxWindowBytes)) {}

void Shaper::run(int interrupt_fd) {
  const auto is_over = [](const Connection& connection) {
    return std::ranges::all_of(
        connection, [](const Stream& stream) { return stream.ended && stream.pieces.empty(); });
  };
  do {
    const Instant now = std::chrono::steady_clock::now();
    for (const Direction direction : kDirections) {
      transmit(direction, now);
      for (Connection& connection : connections_) deliver(connection, direction, now);
    }
    connections_.remove_if(is_over);
  } while (wait(interrupt_fd));
}

void Shaper::cut() {
  is_cut_ = true;
  for (const Connection& connection : connections_) {
    for (const Stream& stream : connection) reset_on_close(stream.source);
  }
  connections_.clear();
}

std::uint16_t Shaper::port() const {
  SocketAddress bound;
  getsockname(listener_.get(), bound.get(), &bound.size);
  static_assert(offsetof(sockaddr_in, sin_port) == offsetof(sockaddr_in6, sin6_port));
  return ntohs(reinterpret_cast<const sockaddr_in*>(bound.get())->sin_port);
}

Relayed Shaper::relayed() const {
  return {wires_[forward].delivered_bytes, wires_[backward].delivered_bytes};
}

bool Shaper::has_room(const Stream& stream) const {
  return !stream.ended && !stream.blocked && stream.held_bytes < window_bytes_;
}

void Shaper::accept_one() {
  Descriptor near(accept4(listener_.get(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC));
  if (!near) return;
  Descriptor far = tcp_socket(target_.storage.ss_family);
  // If the target refuses later, the first read or write says so.
  if (is_cut_ || connections_.size() >= kMaxConnections ||
      (connect(far.get(), target_.get(), target_.size) != 0 && errno != EINPROGRESS)) {
    reset_on_close(near);
    return;
  }
  enable(near, IPPROTO_TCP, TCP_NODELAY);
  enable(far, IPPROTO_TCP, TCP_NODELAY);
  Connection& connection = connections_.emplace_back();
  connection[forward].source = std::move(near);
  connection[backward].source = std::move(far);
}

// While the wire is free, gives it to the stream that has waited longest. With no rate it is always
// free, so the number of turns is limited too.
void Shaper::transmit(Direction direction, Instant now) {
  constexpr int kMaxTurns = 16;
  Wire& wire = wires_[direction];
  for (int turn = 0; turn < kMaxTurns && wire.free_at <= now; ++turn) {
    Stream* next = nullptr;
    for (Connection& connection : connections_) {
      Stream& stream = connection[direction];
      if (!stream.readable || !has_room(stream)) continue;
      if (next == nullptr || stream.last_turn < next->last_turn) next = &stream;
    }
    if (next == nullptr) return;
    take_piece(*next, wire, now);
  }
}

void Shaper::take_piece(Stream& stream, Wire& wire, Instant now) {
  const ssize_t count = recv(stream.source.get(), scratch_.data(), scratch_.size(), 0);
  if (count < 0 && errno == EAGAIN) {
    stream.readable = false;
    return;
  }
  const auto size = static_cast<std::size_t>(std::max<ssize_t>(count, 0));
  stream.ended = count <= 0;
  stream.failed = count < 0;
  stream.last_turn = ++wire.turns;
  if (shape_.bytes_per_second != 0) {
    wire.free_at = std::max(wire.free_at, now - kCatchUp) +
                   Duration(size * std::nano::den / shape_.bytes_per_second);
  }
  // Not `now`: these bytes may have come since.
  const Instant sent = std::max(wire.free_at, std::chrono::steady_clock::now());
  stream.pieces.push_back({sent + shape_.delay, scratch_.substr(0, size)});
  stream.held_bytes += size;
}

void Shaper::deliver(Connection& connection, Direction direction, Instant now) {
  const auto abandon = [](Stream& stream) {
    stream.pieces.clear();
    stream.ended = true;
  };
  Stream& stream = connection[direction];
  Stream& opposite = connection[1 - direction];
  while (!stream.blocked && !stream.pieces.empty() && stream.pieces.front().due <= now) {
    Bytes& bytes = stream.pieces.front().bytes;
    if (bytes.empty()) {
      if (stream.failed) {
        reset_on_close(opposite.source);
        abandon(opposite);
      } else {
        shutdown(opposite.source.get(), SHUT_WR);
      }
      stream.pieces.pop_front();
      return;
    }
    const ssize_t count = send(opposite.source.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
    if (count < 0 && errno != EAGAIN) {
      abandon(stream);
      return;
    }
    const auto size = static_cast<std::size_t>(std::max<ssize_t>(count, 0));
    wires_[direction].delivered_bytes += size;
    stream.held_bytes -= size;
    bytes.erase(0, size);
    stream.blocked = !bytes.empty();
    if (bytes.empty()) stream.pieces.pop_front();
  }
}

// Sleeps until there is work. False if interrupted.
bool Shaper::wait(int interrupt_fd) {
  std::vector<pollfd> fds{{interrupt_fd, POLLIN}, {listener_.get(), POLLIN}};
  std::vector<bool*> toggled(fds.size());  // For each, the flag that its event reverses.
  const auto watch = [&](const Descriptor& socket, std::int16_t events, bool& flag) {
    fds.push_back({socket.get(), events});
    toggled.push_back(&flag);
  };
  const Instant now = std::chrono::steady_clock::now();
  Instant wake = now + 1h;
  for (Connection& connection : connections_) {
    for (const Direction direction : kDirections) {
      Stream& stream = connection[direction];
      if (stream.blocked) {
        watch(connection[1 - direction].source, POLLOUT, stream.blocked);
      } else if (!stream.pieces.empty()) {
        wake = std::min(wake, stream.pieces.front().due);
      }
      if (!has_room(stream)) continue;
      if (stream.readable) {
        wake = std::min(wake, wires_[direction].free_at);
      } else {
        watch(stream.source, POLLIN, stream.readable);
      }
    }
  }

  const Duration left = std::max(wake - now, Duration::zero());
  const timespec timeout{left / 1s, (left % 1s).count()};
  const int ready = ppoll(fds.data(), fds.size(), &timeout, nullptr);
  PATCHFS_ASSERT(ready >= 0 || errno == EINTR);
  for (std::size_t i = 0; i < fds.size(); ++i) {
    if (fds[i].revents != 0 && toggled[i] != nullptr) *toggled[i] = !*toggled[i];
  }
  if (fds[1].revents != 0) accept_one();
  return fds[0].revents == 0;
}

}  // namespace patchfs
