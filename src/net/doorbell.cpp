#include "net/doorbell.h"

#include <sys/epoll.h>
#include <sys/eventfd.h>

#include <array>
#include <csignal>
#include <span>
#include <system_error>

namespace patchfs {
namespace {

int checked(int result) {
  if (result < 0) throw std::system_error(errno, std::generic_category());
  return result;
}

// A new thread inherits the mask, so no signal can reach it before it could block them itself.
class SignalsBlocked {
 public:
  SignalsBlocked() {
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before_);
  }
  ~SignalsBlocked() { pthread_sigmask(SIG_SETMASK, &before_, nullptr); }

 private:
  sigset_t before_{};
};

}  // namespace

std::thread start_quiet_thread(std::function<void()> work) {
  const SignalsBlocked blocked;
  return std::thread(std::move(work));
}

Descriptor make_eventfd() { return Descriptor(checked(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK))); }

Doorbell::Watch::Watch(Doorbell& bell, int fd) : bell_(bell), fd_(fd) {
  bell_.add(fd_);
  bell_.watched_.insert(fd_);
  stir();
}

Doorbell::Watch::~Watch() {
  epoll_ctl(bell_.epoll_.get(), EPOLL_CTL_DEL, fd_, nullptr);
  bell_.watched_.erase(fd_);
  settle();
}

Doorbell::Doorbell() : epoll_(checked(epoll_create1(EPOLL_CLOEXEC))) {
  add(stop_.get());
  thread_ = start_quiet_thread([this] { relay_edges(); });
}

Doorbell::~Doorbell() {
  eventfd_write(stop_.get(), 1);
  thread_.join();
}

void Doorbell::answer() {
  // The flag is raised before the ring. If we come between them, the ring will bring us back.
  eventfd_t rings = 0;
  if (!rung_ || eventfd_read(ring_.get(), &rings) != 0) return;
  const std::scoped_lock lock(mutex_);
  for (const int fd : edges_) {
    if (watched_.contains(fd)) stirred_.insert(fd);
  }
  edges_.clear();
  rung_ = false;
}

void Doorbell::add(int fd) {
  epoll_event event{.events = EPOLLIN | EPOLLET, .data = {.fd = fd}};
  checked(epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, fd, &event));
}

void Doorbell::relay_edges() {
  std::array<epoll_event, 64> events{};
  while (true) {
    const int count = epoll_wait(epoll_.get(), events.data(), events.size(), -1);
    if (count <= 0) continue;  // Even with no signals, a stop and continue interrupts it.
    std::unique_lock lock(mutex_);
    for (const epoll_event& event : std::span(events).first(count)) {
      const int fd = event.data.fd;
      if (fd == stop_.get()) return;
      edges_.insert(fd);
    }
    const bool was_rung = rung_.exchange(true);
    lock.unlock();
    if (!was_rung) eventfd_write(ring_.get(), 1);
  }
}

}  // namespace patchfs
