// What is pinned, and which chunks that keeps.
#pragma once

#include <map>
#include <set>

#include "cache/walk.h"
#include "queue/queue.h"
#include "volume/spelling.h"

namespace patchfs {

// A pin follows its file or directory through renames, and also holds for whatever takes its name,
// so it outlasts an editor's save.
//
// Each chunk of a pinned file has a claim, which says where in which file it lies. Claims are only
// added when files change, and checked when the chunk is about to be evicted. So nothing has to be
// undone when a file is rewritten, moved or unpinned.
class Pins {
 public:
  Pins(Buffer& rows, const View& tree);

  void add(Id link);  // Requires: it is live.
  // For as long as the result lives, and not through a restart.
  std::shared_ptr<void> lend(Id link);
  void remove(Id link);
  [[nodiscard]] const std::map<Id, Place>& all() const { return pins_; }
  // Where its link is now, and the name that it holds for.
  [[nodiscard]] std::set<Bytes> paths_of(Id pin, const Spelling& spelling) const;
  [[nodiscard]] bool is_empty() const { return pins_.empty() && loans_.empty(); }

  // What has the name of each pin, and what it follows, unless that lies in another. First moves
  // those of dead links on to what has replaced them, and drops those whose directory is gone.
  std::vector<Id> roots();
  // The pinned link that is this one or the nearest above it.
  [[nodiscard]] std::optional<Id> root_of(const View& tree, Id link) const;
  [[nodiscard]] bool is_root(const View& tree, Id link) const;

  void claim(const Portion& portion);
  bool is_claimed(const ChunkId& chunk);
  void drop_claims(const ChunkId& chunk);

  // What some patches do to pinned files.
  struct News {
    std::vector<Portion> portions;
    bool needs_survey = false;  // Something is gone, or a directory has moved.
  };
  [[nodiscard]] News news_of(const Patch& own) const;  // Which has just been applied.
  [[nodiscard]] News news_of_upcoming(const Queue& queue) const;

 private:
  [[nodiscard]] bool covers_inode(const View& tree, Id inode) const;
  void set(Id link, const Place& place);

  Buffer& rows_;
  const View& tree_;
  std::map<Id, Place> pins_;
  std::multiset<Bytes> places_;  // Of those.
  std::multiset<Id> loans_;
};

}  // namespace patchfs
