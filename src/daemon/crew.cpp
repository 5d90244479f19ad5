#include "daemon/crew.h"

#include <pthread.h>

#include <algorithm>

namespace patchfs {
namespace {

// Even on one core, a second thread works while the first waits for the disk.
constexpr unsigned kMinThreads = 2;
constexpr unsigned kMaxThreads = 4;

}  // namespace

void Crew::start() {
  while (threads_.size() <
         std::clamp(std::thread::hardware_concurrency(), kMinThreads, kMaxThreads))
    threads_.emplace_back([this](const std::stop_token& stop) { work(stop); });
}

void Crew::add(std::function<void()> task) {
  if (threads_.empty()) return;
  {
    const std::lock_guard lock(mutex_);
    tasks_.push_back(std::move(task));
  }
  added_.notify_one();
}

void Crew::work(const std::stop_token& stop) {
  pthread_setname_np(pthread_self(), "crew");
  std::unique_lock lock(mutex_);
  while (added_.wait(lock, stop, [this] { return !tasks_.empty(); }) && !stop.stop_requested()) {
    const std::function<void()> task = std::move(tasks_.front());
    tasks_.pop_front();
    lock.unlock();
    task();
    lock.lock();
  }
}

}  // namespace patchfs
