// Carries out `pin`, `prefetch` and `unpin` at a cache. Paths are from the root, in normal form.
#pragma once

#include <memory>

#include "cache/haul.h"
#include "node/node.h"

namespace patchfs {

class Cache;

class Pinner {
 public:
  enum class Term : std::uint8_t { once, for_good };
  enum class Phase : std::uint8_t { measuring, fetching, saving, done };

  // Require: `node` is ready, and outlives the result.
  static Result<Pinner> begin(Node& node, ByteView path, Term term);
  // Of that path and all below it. Returns how many pins that was.
  static Result<std::size_t> unpin(Node& node, ByteView path);

  // Call it after each step; Node::step must run after it. True if there is more to do at once.
  Result<bool> advance();

  [[nodiscard]] Phase phase() const { return phase_; }
  [[nodiscard]] std::uint64_t bytes() const { return std::max(bytes_, haul_.bytes()); }
  [[nodiscard]] std::uint64_t here_bytes() const { return haul_.here_bytes(); }

 private:
  Pinner(Node& node, Id link, Term term);

  Result<void> end_measuring();
  Result<void> check_fetching();

  Node& node_;
  Cache& cache_;
  Id link_;
  Term term_;
  Phase phase_ = Phase::measuring;
  Haul haul_;
  std::shared_ptr<void> loan_;
  std::uint64_t bytes_ = 0;
  std::uint64_t last_here_bytes_ = 0;
  Instant progressed_;
  CommitId commit_{};
};

}  // namespace patchfs
