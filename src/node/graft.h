// Repeats in the volume, as new patches, what was done in a former state directory.
#pragma once

#include <map>
#include <set>

#include "queue/common_past.h"
#include "queue/queue.h"

namespace patchfs {

// Each call looks at the volume as it is now, and changes only what the former node had seen. Where
// others have changed a file too, theirs keeps the name. Doing it all again changes nothing more.
class Graft {
 public:
  struct Counts {
    std::uint64_t files = 0;
    std::uint64_t copies = 0;  // Of those, the ones that became conflict copies.
    std::uint64_t renames = 0;
    std::uint64_t deletions = 0;
  };

  Graft(const View& former, const CommonPast& past, Queue& queue, const Clock& clock)
      : former_(former), past_(past), queue_(queue), volume_(queue.tree()), clock_(clock) {}

  // A file that needs it gets a hole there, and comes in as a conflict copy.
  void do_without(const ChunkId& chunk) { gone_.insert(chunk); }
  [[nodiscard]] const std::vector<Id>& holed() const { return holed_; }

  // For an unsent patch that sets attributes or an xattr. Ignores any other.
  void repeat_attributes(const Patch& patch);
  // For a link that is dead in the former tree, once the others are planned.
  void repeat_deletion(Id link);

  // A live link whose name or bytes are unsent. Requires: this node holds the bytes.
  void plan(Id link) { pending_.insert(link); }
  // Brings one of those in. False if none was left.
  bool bring_next();

  [[nodiscard]] const Counts& counts() const { return counts_; }

 private:
  void bring(Id link);
  Id directory_for(Id former_id);
  Place place_for(const Link& link);
  void follow_rename(Id id, const Link& link);
  void bring_file(Id id, const Link& link);
  Id find_or_make(Id id, const Link& link);
  Id create(const Link& link, const Place& place, std::optional<Tag> copy);
  void fill(Id inode, const Inode& source);

  [[nodiscard]] std::optional<Link> live_link(Id id) const;
  [[nodiscard]] bool is_given_up(const Inode& inode, Id but_in = {}) const;
  [[nodiscard]] Extents plain_content(const View& tree, const Version& version) const;
  [[nodiscard]] bool holds_same(Id inode, const Inode& source) const;
  Id issue(Change change) { return queue_.issue(std::move(change), clock_.wall()); }

  const View& former_;
  const CommonPast& past_;
  Queue& queue_;
  const View& volume_;
  const Clock& clock_;
  std::set<Id> pending_;
  std::set<Id> moving_;
  std::map<Id, Id> inodes_;   // What stands for a former file or directory in the volume.
  std::set<Id> directories_;  // That stand for one, and must not be deleted.
  std::set<ChunkId> gone_;
  std::vector<Id> holed_;
  Counts counts_;
};

}  // namespace patchfs
