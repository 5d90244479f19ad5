#pragma once

#include "daemon/state_directory.h"
#include "node/node.h"

namespace patchfs {

// The former nodes whose work a rejoin has brought in, and did not see delivered.
class Legacy {
 public:
  // Requires: all former nodes are such. Both outlive this.
  Legacy(const StateDirectory& directory, Node& node);

  void let_go_once_delivered();

 private:
  const StateDirectory& directory_;
  const Node& node_;
  std::optional<SyncPoint> point_;
};

}  // namespace patchfs
