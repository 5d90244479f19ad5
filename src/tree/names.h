// The rules for names: who gets one that is taken, and what comes back from the dead.
#pragma once

#include "tree/state.h"

namespace patchfs {

// The edits of one patch to links. Each keeps the rows that mirror links in step: entries, the
// lists of names and conflicts, counts, times and graves.
class Names {
 public:
  Names(Transaction& tree, const Patch& patch) : tree_(tree), patch_(patch) {}

  enum class Arrival : std::uint8_t {
    made,     // Created or revived. A directory merges with one that has the name.
    renamed,  // Never merges.
    polite,   // Leaves the name to a file that has it.
  };

  // Makes live a link that is new or lifted, and first revives its parents.
  void place(Id id, Link link, Arrival arrival);
  // Takes a link out of its directory, if it is live, so that it can be placed elsewhere.
  void lift(Id id, Link& link);
  // Makes a live link dead.
  void remove(Id id);
  // Stores a link that is new or lifted as a dead one.
  void park(Id id, Link link);

  // Returns the live directory that `id` now means.
  Id revive_directory(Id id);
  void revive_file(Id inode, Arrival arrival);

  // If it is a copy, names it after the author of this patch.
  void retag(Id id);

 private:
  void settle(Id id, Link link, Arrival arrival);
  void enter(Id id, const Link& link);
  void bury(Id id, Link link);
  void count(Id id, const Link& link, int change);

  Transaction& tree_;
  const Patch& patch_;
};

}  // namespace patchfs
