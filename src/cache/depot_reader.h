// Reads ahead at a server whose segments are in a depot, as a cache does from its servers.
#pragma once

#include "cache/read_ahead.h"
#include "volume/watcher.h"

namespace patchfs {

// Requires: the store has a depot.
class DepotReader final : public Watcher {
 public:
  DepotReader(const View& tree, Supply supply, const Clock& clock)
      : tree_(tree), supply_(std::move(supply)), walk_ahead_(clock) {}

  void will_read(const View& tree, Id inode, std::uint64_t offset, std::size_t length) override {
    const std::uint64_t lead_bytes = supply_.chunks().depot()->outlook().lead_bytes;
    read_ahead_.note(tree, inode, offset, length, lead_bytes);
    if (offset > 0) return;
    bool is_away = false;
    for_each_portion(tree, inode, offset, offset + length, [&](const Portion& portion) {
      is_away |= supply_.chunks().reach(portion.chunk) == Reach::away;
    });
    walk_ahead_.note(tree, inode, is_away, lead_bytes);
  }

  void closed(const View& /*tree*/, Id inode, bool /*was_read*/) override {
    read_ahead_.stop(inode);
  }

  // True if there is more to do at once.
  bool tend() {
    read_ahead_.tend(supply_);
    return walk_ahead_.tend(tree_, supply_);
  }

 private:
  const View& tree_;
  Supply supply_;
  ReadAhead read_ahead_;
  WalkAhead walk_ahead_;
};

}  // namespace patchfs
