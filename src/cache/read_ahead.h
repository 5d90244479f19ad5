// Asks for what readers are about to need: the rest of a file, and the files around it.
#pragma once

#include <list>

#include "cache/basket.h"
#include "cache/walk.h"

namespace patchfs {

// Stays ahead of each reader that goes through a file in order, by a few times what it has read.
class ReadAhead {
 public:
  // Returns whether the read goes on from an earlier one.
  bool note(const View& tree, Id inode, std::uint64_t offset, std::size_t length,
            std::uint64_t max_lead_bytes);
  void stop(Id inode);
  void tend(const Provider& provider);

 private:
  struct Run {
    Id inode;
    std::uint64_t begin = 0;
    std::uint64_t end = 0;
    std::uint64_t planned = 0;
    Basket basket;
  };
  std::list<Run> runs_;  // The latest first.
};

// After a miss on a small file, asks for the small files of its directory. When misses follow each
// other it goes twice as far each time, through the subtree that holds them all, in the order in
// which a program would walk it.
class WalkAhead {
 public:
  explicit WalkAhead(const Clock& clock) : clock_(clock) {}

  // At a read of the start of a file.
  void note(const View& tree, Id inode, bool is_miss, std::uint64_t max_lead_bytes);
  // True if there is more to do at once.
  bool tend(const View& tree, const Provider& provider);

 private:
  void start_at(const View& tree, Id id, bool goes_on);

  const Clock& clock_;
  Id last_file_;
  std::optional<Instant> last_read_;
  Id scope_;
  std::uint64_t reach_bytes_ = 0;
  std::uint64_t credit_bytes_ = 0;
  Walk walk_;
  Basket basket_;
};

}  // namespace patchfs
