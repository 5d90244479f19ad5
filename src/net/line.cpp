#include "net/line.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

namespace patchfs {
namespace {

// A message while ZeroMQ holds it. Its own limit counts messages, and ours is in bytes.
class Parcel {
 public:
  static zmq::message_t wrap(Bytes bytes, std::shared_ptr<std::atomic<std::size_t>> queued_bytes) {
    auto* const parcel = new Parcel(std::move(bytes), std::move(queued_bytes));
    const auto release = [](void*, void* hint) { delete static_cast<Parcel*>(hint); };
    return {parcel->bytes_.data(), parcel->bytes_.size(), release, parcel};
  }

 private:
  Parcel(Bytes bytes, std::shared_ptr<std::atomic<std::size_t>> queued_bytes)
      : bytes_(std::move(bytes)), queued_bytes_(std::move(queued_bytes)) {
    *queued_bytes_ += queued_size(bytes_);
  }
  ~Parcel() { *queued_bytes_ -= queued_size(bytes_); }

  Bytes bytes_;
  std::shared_ptr<std::atomic<std::size_t>> queued_bytes_;
};

// We ask the kernel, because on a slow link one message can take minutes to arrive whole.
Duration time_since_last_byte(int tcp_fd) {
  tcp_info info{};
  socklen_t size = sizeof(info);
  if (getsockopt(tcp_fd, IPPROTO_TCP, TCP_INFO, &info, &size) != 0) return Duration::max();
  return std::chrono::milliseconds(info.tcpi_last_data_recv);
}

}  // namespace

std::optional<Message> Message::parse(const zmq::message_t& part) {
  const ByteView bytes = part.to_string_view();
  if (bytes.empty()) return std::nullopt;
  const std::uint8_t tag = raw(bytes)[0];
  const auto kind = static_cast<Kind>(tag / 2);
  if (kind > Kind::frame) return std::nullopt;
  return Message{kind, static_cast<Lane>(tag % 2), bytes.substr(1)};
}

Line::Line(const Hub& hub, Socket& socket, Bytes routing_id, int tcp_fd, Lane lane)
    : limits_(hub.limits),
      socket_(&socket),
      routing_id_(std::move(routing_id)),
      tcp_fd_(tcp_fd),
      lane_(lane),
      queued_bytes_(std::make_shared<std::atomic<std::size_t>>(0)) {
  send(Message::Kind::hello, hub.incarnation);
}

void Line::beat() {
  if (!is_open()) return;
  if (time_since_last_byte(tcp_fd_) > limits_.beat * limits_.silent_beats) close();
  if (idle_) send(Message::Kind::ping, {});
  idle_ = true;
}

void Line::send(Message::Kind kind, ByteView body) {
  if (!is_open() || *queued_bytes_ + queued_size(body) > limits_.max_queued_bytes) return;
  idle_ = false;
  Bytes bytes;
  bytes.reserve(1 + body.size());
  bytes += static_cast<char>(2 * static_cast<int>(kind) + static_cast<int>(lane_));
  bytes += body;
  const bool addressed = routing_id_.empty() || socket_->send(zmq::message_t(routing_id_), true);
  if (!addressed || !socket_->send(Parcel::wrap(std::move(bytes), queued_bytes_))) close();
}

}  // namespace patchfs
