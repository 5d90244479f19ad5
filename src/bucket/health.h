// How an object store is doing, as the threads that use it find.
#pragma once

#include <sys/eventfd.h>

#include <mutex>

#include "chunks/segments.h"
#include "core/descriptor.h"

namespace patchfs {

// Safe to use from any thread.
class Health {
 public:
  // Readable while there is news for the node.
  [[nodiscard]] int fd() const { return bell_.get(); }
  void ring() const { eventfd_write(bell_.get(), 1); }
  void take_news() const {
    eventfd_t count = 0;
    eventfd_read(bell_.get(), &count);
  }

  void note(bool is_up, const Result<void>& outcome) {
    const std::lock_guard lock(mutex_);
    const std::string problem = outcome ? "" : outcome.error().what;
    if (is_up != is_up_ || problem != problem_) ring();
    is_up_ = is_up;
    problem_ = problem;
  }

  [[nodiscard]] Depot::Outlook outlook() const {
    const std::lock_guard lock(mutex_);
    return {.problem = problem_, .is_up = is_up_};
  }

 private:
  const Descriptor bell_{eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)};
  mutable std::mutex mutex_;
  bool is_up_ = true;
  std::string problem_;
};

}  // namespace patchfs
