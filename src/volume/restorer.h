// Makes a file or a tree as it was, with ordinary patches that move no bytes.
#pragma once

#include <map>
#include <set>

#include "volume/volume.h"

namespace patchfs {

// It changes only what differs, so doing it again resumes it. The tree may change between slices.
class Restorer {
 public:
  struct Order {
    Bytes path;  // Both from the root, in normal form.
    Bytes to;
    Stamp moment;
    bool removes_newer = false;  // What a directory has, and did not have then.
  };
  struct Outcome {
    std::uint64_t entries = 0;  // That were looked at.
    std::uint64_t restored = 0;
    std::uint64_t removed = 0;
    std::uint64_t earlier = 0;  // Files whose state had yielded, and that got an earlier one.
    std::vector<Bytes> lost;    // The first of those that had none.
    std::uint64_t lost_count = 0;
    // The state before anything was replaced, and before each replacement of work that was done
    // meanwhile: as times, or without history as the names of snapshots.
    std::vector<Bytes> kept;
  };

  // Requires: the moment is readable, and nothing retires until this is done.
  static Result<Restorer> begin(Volume& volume, Order order);

  // Does a slice. True if there is more to do at once.
  Result<bool> advance();
  [[nodiscard]] bool is_done() const;  // And the kernel knows.
  [[nodiscard]] const Outcome& outcome() const { return outcome_; }

 private:
  struct Entry {
    Id link;  // In the past.
    Id into;  // A live directory.
    Bytes name;
  };
  struct Directory {
    Id then;
    Id now;
    Bytes cursor;
    bool is_pruning = false;
  };
  struct Filling {
    Past::Relic source;
    Id inode;
    std::uint64_t done_bytes = 0;
  };

  Restorer(Volume& volume, Order order);
  Result<void> prepare();
  Result<void> step();
  Result<void> step_directory(Directory& directory);
  void step_removal();
  Result<void> bring(const Entry& entry);
  [[nodiscard]] bool can_stay(const Link& link, const Past::Relic& source) const;
  Result<Id> create(const Entry& entry, const Past::Relic& source);
  Result<void> fill();
  void repeat_attributes(const View& tree, Id then, Id now);
  void issue(Change change, Id changed);
  void note_work_on(Id inode);
  void keep_present();
  [[nodiscard]] Result<void> check_quota(std::uint64_t more_bytes, std::uint64_t fewer_bytes) const;

  Volume& volume_;
  const View& tree_;
  Order order_;
  Past past_;
  Outcome outcome_;
  Stamp kept_at_;
  bool may_replace_ = false;  // Something is there, and its state is not yet kept.

  // What is left to do, in this order.
  std::optional<Filling> filling_;
  std::vector<std::pair<Id, Bytes>> doomed_;  // Links, and how far each directory is emptied.
  std::optional<Entry> entry_;
  std::vector<Directory> directories_;

  std::map<Id, Id> linked_;  // What stands for each file that had several names.
  std::set<Id> unlinked_;    // That it took a name from, and that have others.
  std::optional<std::uint64_t> drop_point_;
};

}  // namespace patchfs
