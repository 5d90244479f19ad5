// Inserting patches in the middle of the queue.
#pragma once

#include <absl/container/btree_map.h>
#include <absl/container/flat_hash_map.h>

#include "queue/logs.h"
#include "queue/overlay.h"

namespace patchfs {

// Applies each new patch at its own place, then again only the later patches that read a key which
// changed, in order, and so on. All of it goes to a draft, in slices, while readers and writers go
// on with the rows below.
class Repair {
 public:
  Repair(const Rows& shown, const Logs& logs, const Stamp& settled)
      : logs_(logs), settled_(settled), draft_(shown), tree_(draft_, settled) {}

  // Patches of other logs are all added before the first `run`. This node's own are added as they
  // are issued, since the draft may change what they read.
  void add(const Stamp& stamp, std::uint64_t number) { due_.emplace(stamp, number); }

  // Applies up to `limit` patches. True if none is left.
  bool run(std::size_t limit);

  [[nodiscard]] const View& tree() const { return tree_; }
  [[nodiscard]] Buffer& draft() { return draft_; }
  // How many keys were read by patches that had to be applied again.
  [[nodiscard]] std::size_t reread_keys() const { return reread_keys_; }

 private:
  void apply_next();
  void make_readers_due(const Bytes& key, const Stamp& stamp);

  const Logs& logs_;
  const Stamp& settled_;
  Buffer draft_;
  OverlaidTree tree_;
  absl::btree_map<Stamp, std::uint64_t> due_;      // With its number if it is new, else 0.
  absl::flat_hash_map<Bytes, Stamp> due_through_;  // How far a key's readers are due already.
  std::optional<Stamp> queue_end_;                 // As the first `run` found it.
  std::size_t reread_keys_ = 0;
};

}  // namespace patchfs
