// The rules for bytes: when a write lands in place, and when it forks and makes a copy.
#pragma once

#include "tree/names.h"

namespace patchfs {

// The edits of one patch to versions.
class Bodies {
 public:
  Bodies(Transaction& tree, const Patch& patch) : tree_(tree), patch_(patch), names_(tree, patch) {}

  void create(const Create& create);  // The first version of the file that the patch makes.
  void write(const Write& write);
  void append(const Append& append);

  // Marks what an author saw, for good, as knowingly replaced.
  void cover(const Saw& saw, bool by_user);

 private:
  enum class Fork : std::uint8_t { displace, beside };

  [[nodiscard]] Version new_version() const;
  Id fork(Id version, Id named, const Version& seen, Fork manner);
  Id copy_beside(Id inode, Id version);
  void finish(Id inode, Id version, std::uint64_t filled, std::optional<Time> mtime,
              Names::Arrival arrival);

  Transaction& tree_;
  const Patch& patch_;
  Names names_;
};

}  // namespace patchfs
