// What has happened at one path, as far as history tells.
#pragma once

#include <map>
#include <set>

#include "queue/past.h"
#include "volume/spelling.h"

namespace patchfs {

// It compares the path at each moment at which a row on the way to it has changed. Of several
// changes between two moments that are kept, it tells of one.
class Chronicle {
 public:
  enum class Deed : std::uint8_t { created, written, changed, replaced, moved_away, deleted };
  struct Event {
    Deed deed{};
    Tag by;
  };

  // Requires: nothing retires until it is done.
  Chronicle(const Queue& queue, const VolumeKey& key, const Logs& logs, Bytes path);

  // Does a slice. False once it is done.
  bool advance();
  [[nodiscard]] const std::vector<Event>& events() const { return events_; }  // The oldest first.

 private:
  struct State {
    Id link_id;
    Link link;
    Inode inode;
    Version version;
    Listing listing;
  };
  class Reading;

  void look(const Stamp& moment);
  void compare(const std::optional<State>& now, const Past& tree);
  [[nodiscard]] std::optional<Tag> changer_of(ByteView key, const Stamp& until) const;
  void add(Deed deed, const Tag& by);

  const Queue& queue_;
  const VolumeKey& key_;
  const Logs& logs_;
  Bytes path_;
  std::set<Stamp> moments_;                      // Yet to be looked at.
  std::map<Bytes, std::vector<Stamp>> changes_;  // Of each key that was read.
  Stamp last_moment_;
  std::optional<State> last_;
  std::vector<Bytes> last_keys_;  // That led to it.
  std::vector<Event> events_;
};

}  // namespace patchfs
