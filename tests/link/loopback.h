// Ports, plain connections and shaped links on loopback, for tests.
#pragma once

#include <netinet/in.h>
#include <sys/eventfd.h>
#include <sys/socket.h>

#include <thread>

#include "sim/link/shaper.h"

namespace patchfs {

inline sockaddr_in loopback(std::uint16_t port) {
  return {.sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
}

// A blocking socket. So that a broken test fails and does not hang, its calls give up at last.
inline Descriptor patient_socket() {
  Descriptor fd(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  const timeval limit{.tv_sec = 30};
  setsockopt(fd.get(), SOL_SOCKET, SO_RCVTIMEO, &limit, sizeof(limit));
  setsockopt(fd.get(), SOL_SOCKET, SO_SNDTIMEO, &limit, sizeof(limit));
  return fd;
}

// If it was refused, the first read says so.
inline Descriptor connect_to(const Address& address) {
  Descriptor fd = patient_socket();
  const sockaddr_in target = loopback(address.port);
  std::ignore = connect(fd.get(), reinterpret_cast<const sockaddr*>(&target), sizeof(target));
  return fd;
}

// The kernel gives it to no one else, but we may listen on it any number of times.
struct ReservedPort {
  Descriptor socket = patient_socket();
  Address address{"127.0.0.1"};

  ReservedPort() {
    sockaddr_in bound = loopback(0);
    socklen_t size = sizeof(bound);
    PATCHFS_ASSERT(bind(socket.get(), reinterpret_cast<sockaddr*>(&bound), size) == 0);
    getsockname(socket.get(), reinterpret_cast<sockaddr*>(&bound), &size);
    const int on = 1;
    setsockopt(socket.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on));
    address.port = ntohs(bound.sin_port);
  }
};

// A Shaper on a thread of its own.
class RunningLink {
 public:
  explicit RunningLink(const Address& target, Shape shape = {})
      : shaper_(Shaper::open({"127.0.0.1", 0}, target, shape).value()),
        address_{"127.0.0.1", shaper_.port()} {
    resume();
  }
  ~RunningLink() { freeze(); }

  [[nodiscard]] const Address& address() const { return address_; }

  // Until `resume`, its connections stay open and carry nothing, as when a machine loses power.
  Shaper& freeze() {
    if (thread_.joinable()) {
      eventfd_write(interrupt_.get(), 1);
      thread_.join();
    }
    return shaper_;
  }

  void resume() {
    interrupt_ = Descriptor(eventfd(0, EFD_CLOEXEC));
    thread_ = std::thread([this] { shaper_.run(interrupt_.get()); });
  }

  void cut() {
    freeze().cut();
    resume();
  }

  void heal() {
    freeze().heal();
    resume();
  }

 private:
  Shaper shaper_;
  Address address_;
  Descriptor interrupt_;
  std::thread thread_;
};

}  // namespace patchfs
