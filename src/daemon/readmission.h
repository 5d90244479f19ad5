// How a cache that was removed for its absence rejoins by itself.
#pragma once

#include <filesystem>

#include "core/descriptor.h"
#include "node/node.h"

namespace patchfs {

// The daemon stops its node, runs the `sitectl rejoin` that lies beside it with the token that a
// server has offered, and starts the new node. `stop_signals` is from catch_stop_signals.
class Readmission {
 public:
  Readmission(std::filesystem::path directory, const Descriptor& stop_signals)
      : directory_(std::move(directory)), stop_signals_(stop_signals) {}

  // Whether to stop the node for it now. If so, the token is on disk.
  bool is_due(Node& node, Instant now);

  // These require that no node runs, and return false if a stop signal has come.
  bool attempt();
  // While the old node has given way and its work is not yet in the new one, neither can run.
  bool finish_if_begun();

 private:
  bool make_room(Node& node) const;
  [[nodiscard]] bool is_half_done() const;
  [[nodiscard]] bool is_stopped(Duration wait = {}) const;
  [[nodiscard]] Result<void> run_sitectl() const;

  std::filesystem::path directory_;
  const Descriptor& stop_signals_;
  Instant next_look_;
  std::optional<Instant> possible_since_;
  int failures_ = 0;
};

}  // namespace patchfs
