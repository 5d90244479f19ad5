// Waits for descriptors, or for a deadline.
#pragma once

#include <sys/epoll.h>

#include <array>
#include <cstdint>
#include <span>

#include "core/clock.h"
#include "core/descriptor.h"
#include "core/result.h"

namespace patchfs {

// Level-triggered. Not thread-safe.
class Poller {
 public:
  static Result<Poller> open();

  // Readable while `wait` would return an event, so that one poller can watch another.
  [[nodiscard]] int fd() const { return epoll_.get(); }

  // Errors and hang-ups are reported whatever `events` says.
  [[nodiscard]] Result<void> add(int fd, std::uint32_t events = EPOLLIN);
  void change(int fd, std::uint32_t events);
  void remove(int fd);

  // `data.fd` names each descriptor. May return early, and with an event that is for no one.
  // The result dies at the next call.
  std::span<const epoll_event> wait(Instant deadline, Instant now);

 private:
  Poller() = default;
  void arm(Instant deadline);

  Descriptor epoll_;
  Descriptor timer_;
  Instant armed_ = Instant::max();
  std::array<epoll_event, 16> events_{};
};

}  // namespace patchfs
