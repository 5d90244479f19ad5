#include "daemon/poller.h"

#include <sys/timerfd.h>

#include <cerrno>

namespace patchfs {

Result<Poller> Poller::open() {
  Poller poller;
  poller.epoll_ = Descriptor(epoll_create1(EPOLL_CLOEXEC));
  if (!poller.epoll_) return fail_errno("cannot wait for events");
  poller.timer_ = Descriptor(timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK));
  if (!poller.timer_) return fail_errno("cannot make a timer");
  PATCHFS_TRY(poller.add(poller.timer_.get(), EPOLLIN | EPOLLET));
  return poller;
}

Result<void> Poller::add(int fd, std::uint32_t events) {
  epoll_event event{.events = events, .data = {.fd = fd}};
  if (epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, fd, &event) == 0) return {};
  return fail_errno("cannot wait for events");
}

void Poller::change(int fd, std::uint32_t events) {
  epoll_event event{.events = events, .data = {.fd = fd}};
  const int code = epoll_ctl(epoll_.get(), EPOLL_CTL_MOD, fd, &event);
  PATCHFS_ASSERT(code == 0);
}

void Poller::remove(int fd) { epoll_ctl(epoll_.get(), EPOLL_CTL_DEL, fd, nullptr); }

std::span<const epoll_event> Poller::wait(Instant deadline, Instant now) {
  // A timeout would start and stop a kernel timer for each request. This one is set only when it
  // has run out or would be late.
  const bool blocks = deadline > now;
  if (blocks && (deadline < armed_ || armed_ <= now)) arm(deadline);
  const int count =
      epoll_wait(epoll_.get(), events_.data(), static_cast<int>(events_.size()), blocks ? -1 : 0);
  PATCHFS_ASSERT(count >= 0 || errno == EINTR);
  return std::span(events_).first(std::max(count, 0));
}

void Poller::arm(Instant deadline) {
  const Duration time = deadline.time_since_epoch();
  const auto seconds = std::chrono::floor<std::chrono::seconds>(time);
  const itimerspec once{.it_value = {seconds.count(), (time - seconds).count()}};
  const int code = timerfd_settime(timer_.get(), TFD_TIMER_ABSTIME, &once, nullptr);
  PATCHFS_ASSERT(code == 0);
  armed_ = deadline;
}

}  // namespace patchfs
