// The thread that runs a node's commits.
#pragma once

#include <condition_variable>
#include <memory>
#include <mutex>
#include <thread>

#include "core/descriptor.h"
#include "node/commit.h"

namespace patchfs {

// Its destructor waits for a commit that is running.
class Committer {
 public:
  static Result<std::unique_ptr<Committer>> open();

  // Requires: the outcome of the last one has been taken.
  void start(const Commit& commit);

  // Readable while an outcome waits.
  [[nodiscard]] int fd() const { return ended_.get(); }
  // Requires: one does. Throws what the commit threw.
  Result<void> take_outcome();

 private:
  explicit Committer(Descriptor ended);
  void work(const std::stop_token& stop);

  Descriptor ended_;
  std::mutex mutex_;
  std::condition_variable_any started_;
  std::unique_ptr<Commit> next_;
  Result<void> outcome_;
  std::exception_ptr thrown_;
  std::jthread thread_;  // Last, so that it ends first.
};

}  // namespace patchfs
