// Tells which of many edge-triggered descriptors need a look.
#pragma once

#include <atomic>
#include <functional>
#include <mutex>
#include <set>
#include <thread>

#include "core/descriptor.h"

namespace patchfs {

// Starts a thread that takes no signals, since those are the program's to handle.
std::thread start_quiet_thread(std::function<void()> work);

// Throws std::system_error if descriptors have run out.
Descriptor make_eventfd();

// A thread of its own waits on the descriptors, so that the owner can learn that nothing has
// happened without a system call. Not thread-safe.
class Doorbell {
 public:
  // One descriptor. It is stirred from the start, and by each edge, until it is settled.
  class Watch {
   public:
    Watch(Doorbell& bell, int fd);
    Watch(const Watch&) = delete;
    Watch& operator=(const Watch&) = delete;
    ~Watch();

    [[nodiscard]] bool is_stirred() const { return bell_.stirred_.contains(fd_); }
    void stir() { bell_.stirred_.insert(fd_); }
    void settle() { bell_.stirred_.erase(fd_); }

   private:
    Doorbell& bell_;
    int fd_;
  };

  // This and `Watch` throw std::system_error if the kernel refuses.
  Doorbell();
  ~Doorbell();

  // Readable while there are edges for `answer` to take in.
  [[nodiscard]] int fd() const { return ring_.get(); }
  void answer();

  [[nodiscard]] bool is_any_stirred() const { return !stirred_.empty(); }

 private:
  void add(int fd);
  void relay_edges();

  Descriptor epoll_;
  Descriptor ring_ = make_eventfd();
  Descriptor stop_ = make_eventfd();
  std::set<int> watched_;
  std::set<int> stirred_;

  std::mutex mutex_;
  std::set<int> edges_;             // Guarded by `mutex_`.
  std::atomic<bool> rung_ = false;  // Changes only with `edges_`, and says that it is not empty.
  std::thread thread_;
};

}  // namespace patchfs
