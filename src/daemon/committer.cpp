#include "daemon/committer.h"

#include <pthread.h>
#include <sys/eventfd.h>

namespace patchfs {

Result<std::unique_ptr<Committer>> Committer::open() {
  Descriptor ended(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
  if (!ended) return fail_errno("cannot start the commit thread");
  return std::unique_ptr<Committer>(new Committer(std::move(ended)));
}

Committer::Committer(Descriptor ended)
    : ended_(std::move(ended)), thread_([this](const std::stop_token& stop) { work(stop); }) {}

void Committer::start(const Commit& commit) {
  {
    const std::lock_guard lock(mutex_);
    next_ = std::make_unique<Commit>(commit);
  }
  started_.notify_one();
}

Result<void> Committer::take_outcome() {
  eventfd_t count = 0;
  eventfd_read(ended_.get(), &count);
  PATCHFS_ASSERT(count == 1);
  const std::lock_guard lock(mutex_);
  if (thrown_) std::rethrow_exception(thrown_);
  return outcome_;
}

void Committer::work(const std::stop_token& stop) {
  pthread_setname_np(pthread_self(), "commit");
  // The other thread wants the mutex only between commits, so a commit may hold it.
  std::unique_lock lock(mutex_);
  while (started_.wait(lock, stop, [this] { return next_ != nullptr; })) {
    try {
      outcome_ = std::exchange(next_, nullptr)->run();
    } catch (...) {
      thrown_ = std::current_exception();
    }
    lock.unlock();
    eventfd_write(ended_.get(), 1);
    lock.lock();
  }
}

}  // namespace patchfs
