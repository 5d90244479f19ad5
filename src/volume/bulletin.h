// Tells subscribers of the changes to the tree, from every site, as they are shown.
#pragma once

#include <deque>
#include <map>

#include "queue/queue.h"
#include "volume/spelling.h"

namespace patchfs {

// It costs nothing while there is no subscriber.
class Bulletin {
 public:
  enum class Deed : std::uint8_t { created, written, changed, renamed, deleted, conflict };
  struct Event {
    Deed deed{};
    Bytes path;
    Bytes from;  // Of a rename.
    Tag by;
  };
  struct Subscription {
    Bytes path;  // And all below it.
    std::deque<Event> events;
    bool has_lost = false;  // Some were dropped, as too many were waiting.
  };

  Bulletin(Queue& queue, const Spelling& spelling) : queue_(queue), spelling_(spelling) {}

  std::shared_ptr<Subscription> subscribe(Bytes path);  // For as long as the result lives.
  void note_shown(const std::vector<Id>& new_copies);

 private:
  void note(const Patch& patch);
  void post(const Event& event);
  [[nodiscard]] Bytes path_of(Id link) const;
  [[nodiscard]] Bytes path_of_file(Id inode) const;

  Queue& queue_;
  const Spelling& spelling_;
  std::vector<std::weak_ptr<Subscription>> subscriptions_;
  std::map<Id, Place> places_;  // Of links, by the patches that are about to be shown.
};

}  // namespace patchfs
