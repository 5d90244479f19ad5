// Threads for the work that a node delegates.
#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

namespace patchfs {

// Its destructor waits for the tasks that are running, and drops the others.
class Crew {
 public:
  void start();  // Until then, tasks are dropped.
  void add(std::function<void()> task);

 private:
  void work(const std::stop_token& stop);

  std::mutex mutex_;
  std::condition_variable_any added_;
  std::deque<std::function<void()>> tasks_;
  std::vector<std::jthread> threads_;  // Last, so that they end first.
};

}  // namespace patchfs
