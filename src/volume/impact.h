// What other sites' patches will do to the files that the kernel knows of.
#pragma once

#include <map>

#include "queue/queue.h"
#include "volume/files.h"
#include "volume/spelling.h"

namespace patchfs {

// Compares the queue's tree with its upcoming one.
class Impact {
 public:
  Impact(const Queue& queue, Files& files, const Spelling& spelling);

  [[nodiscard]] const Stale& stale() const { return stale_; }
  [[nodiscard]] const std::vector<Id>& new_copies() const { return new_copies_; }
  // The inodes whose lock token they may move or ask for, and whether there may be others.
  [[nodiscard]] const std::vector<Id>& tokens() const { return tokens_; }
  [[nodiscard]] bool moves_many_tokens() const { return moves_many_tokens_; }

  // Once the patches are shown: open files follow their bytes, and directories their merges.
  void follow();

 private:
  void on_link(Id id);
  void on_inode(Id id);
  void on_entry(ByteView key);
  bool add_file(Id inode);  // False if the kernel does not know it.
  void add_name(const Link& link);
  [[nodiscard]] absl::InlinedVector<FileId, 1> files_of(Id inode) const;

  const View& before_;
  const View& after_;
  Files& files_;
  const Spelling& spelling_;
  Stale stale_;
  std::multimap<Id, FileId> moves_;  // By the inode that they move to.
  std::vector<Id> changed_inodes_;
  std::vector<Id> new_copies_;
  std::vector<Id> tokens_;
  bool moves_many_tokens_ = false;
};

}  // namespace patchfs
