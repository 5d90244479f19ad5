// Takes a member out of the volume, once it has delivered its work or is found to be away.
#pragma once

#include <optional>

#include "node/node.h"

namespace patchfs {

class Remover {
 public:
  enum class Manner : std::uint8_t {
    careful,
    forced,          // At once, and even if most servers cannot be reached.
    unless_running,  // Forced, but only if it does not answer.
  };
  enum class Phase : std::uint8_t { looking, delivering, fetching, saving, removed, spared };

  // `member` may be this node. Requires: `node` is ready, and outlives the result.
  static Result<Remover> begin(Node& node, NodeId member, Manner manner);

  // Call it after each step, and a few times a second; Node::step must run after it.
  Result<void> advance();

  [[nodiscard]] Phase phase() const { return phase_; }
  [[nodiscard]] bool is_done() const { return phase_ >= Phase::removed; }
  [[nodiscard]] bool has_delivered() const { return has_delivered_; }

 private:
  Remover(Node& node, NodeId member, Manner manner);

  // Each is true once the member may go.
  Result<bool> await_other();
  Result<bool> await_own_delivery();
  [[nodiscard]] Result<void> check_majority() const;
  [[nodiscard]] Result<void> check_no_one_stranded() const;
  Result<void> save();
  [[nodiscard]] Instant now() const;

  Node& node_;
  Node::State& state_;
  NodeId member_;
  Manner manner_;
  Phase phase_ = Phase::looking;
  Instant began_;
  Instant progressed_;
  SyncPoint notice_;
  std::uint64_t earlier_word_ = 0;  // The number of the member's last Acknowledge.
  std::uint64_t missing_chunks_ = 0;
  bool has_delivered_ = false;
  CommitId commit_{};
};

}  // namespace patchfs
