// How much the tree holds, and for whom.
#pragma once

#include <map>
#include <set>

#include "store/buffer.h"

namespace patchfs {

struct Tally {
  std::uint64_t files = 0;  // Of any type but directories. Each counts once, whatever its names.
  std::uint64_t directories = 0;
  std::uint64_t bytes = 0;  // Before compression and sharing, and without holes.
  bool operator==(const Tally&) const = default;
};

// Sums over the inodes that have a name. It follows the tree from outside, since a counter in the
// tree would chain all patches together.
class Usage {
 public:
  explicit Usage(Buffer& rows);

  // With an inode's row, as it is shown.
  void replace(std::optional<ByteView> before, std::optional<ByteView> after);
  void save();

  [[nodiscard]] const Tally& total() const { return total_; }
  [[nodiscard]] const std::map<std::uint32_t, Tally>& by_owner() const { return by_owner_; }

 private:
  void add(std::uint32_t owner, const Tally& tally, int sign);

  Buffer& rows_;
  Tally total_;
  std::map<std::uint32_t, Tally> by_owner_;
  std::set<std::uint32_t> unsaved_;
};

}  // namespace patchfs
