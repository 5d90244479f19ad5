// Editors save a file by renaming it away, writing a new one and deleting the old. The names that
// links had a moment ago let an unlink say where an unseen edit of the old one belongs.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <deque>

#include "tree/patch.h"

namespace patchfs {

class RecentRenames {
 public:
  explicit RecentRenames(const Clock& clock) : clock_(clock) {}

  void note(Id link, Place former);
  // Where the link was before this node last renamed it, if that was within a minute.
  [[nodiscard]] std::optional<Place> former_place(Id link) const;

 private:
  struct Former {
    Place place;
    Instant until;
  };

  const Clock& clock_;
  absl::flat_hash_map<Id, Former> former_;
  std::deque<Id> order_;
};

}  // namespace patchfs
