// Goes through files and directories in small steps, in the order of their listings.
#pragma once

#include <vector>

#include "cache/cache_rows.h"
#include "tree/state.h"

namespace patchfs {

using VisitPortion = absl::FunctionRef<void(const Portion&)>;

// Those of the inode's current version that overlap [from, until).
void for_each_portion(const View& tree, Id inode, std::uint64_t from, std::uint64_t until,
                      VisitPortion visit);

// The tree may change between steps. What moves meanwhile may be missed, or visited twice.
class Walk {
 public:
  explicit Walk(std::uint64_t max_file_bytes = UINT64_MAX) : max_file_bytes_(max_file_bytes) {}

  // What is added last is visited first.
  void add_link(Id link) { links_.push_back(link); }
  enum class Depth : std::uint8_t { files, all };
  void add_entries(Id directory, Depth depth, ByteView after_entry = {});

  [[nodiscard]] bool is_done() const { return !file_ && links_.empty() && listings_.empty(); }
  // Takes one entry, or a few extents. A link for which `skips` is true is left out.
  void step(
      const View& tree, VisitPortion visit,
      absl::FunctionRef<bool(Id)> skips = [](Id /*link*/) { return false; });

 private:
  struct Entries {
    Id directory;
    Depth depth{};
    Bytes from;
  };

  void enter(const View& tree, Id id, Depth depth);
  void read_on(const View& tree, Id inode, VisitPortion visit);

  std::uint64_t max_file_bytes_;
  std::vector<Id> links_;
  std::vector<Entries> listings_;
  std::optional<Id> file_;
  std::uint64_t offset_ = 0;
};

}  // namespace patchfs
