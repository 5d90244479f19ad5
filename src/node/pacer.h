// When to commit.
#pragma once

#include "node/commit.h"
#include "node/tuning.h"

namespace patchfs {

// A commit costs syncs and rewritten pages whatever its size. So a lone write is committed at once,
// for latency, and under load each commit waits in proportion to how long the last one took.
class Pacer {
 public:
  explicit Pacer(const Tuning& tuning) : tuning_(tuning) {}

  // When the next commit, or the next try of a failed one, should begin. Empty if there is nothing
  // to commit, or one is running.
  std::optional<Instant> due(std::size_t waiting_bytes, Instant now);

  // Has the next commit begin as soon as it can, and returns the one that covers all so far.
  CommitId hurry(bool anything_waits);

  void began(Instant now);
  void ended(const Result<void>& outcome, Instant now);

  [[nodiscard]] CommitId durable() const { return CommitId{durable_}; }
  [[nodiscard]] bool is_frozen() const { return running_ || error_; }
  [[nodiscard]] const std::optional<Error>& error() const { return error_; }

 private:
  const Tuning& tuning_;
  std::uint64_t durable_ = 0;
  std::uint64_t hurried_ = 0;
  bool running_ = false;
  std::optional<Error> error_;
  std::optional<Instant> waiting_since_;
  Instant began_;
  Instant rested_;
};

}  // namespace patchfs
