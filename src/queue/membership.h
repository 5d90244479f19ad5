// Who is a member, and where the log of one that is removed ends.
//
// A member that has shown a removal issues an Acknowledge. From then on it shows a patch of the
// removed node only if another member's patch needs it. So whoever shows every member's
// acknowledgement of the same removals, with all that those need, shows all of the removed logs
// that anyone ever will.
#pragma once

#include "queue/logs.h"
#include "tree/view.h"

namespace patchfs {

// What a recovery key signs to admit a node.
Bytes warrant_text(const Member& newcomer);
bool is_warranted(const Member& newcomer, const Recovery& recovery);

class Membership {
 public:
  Membership(Logs& logs, const View& tree) : logs_(logs), tree_(tree) {}

  static bool concerns(const Patch& patch);
  // Takes note of a patch that is now in the tree. `highest` is the highest stamp that is held.
  void note(const Patch& patch, const Stamp& highest);

  // What this node has to issue now, if anything. Requires: no patches are being prepared.
  [[nodiscard]] std::optional<Acknowledge> owed() const;
  // Whether the end of some log is not yet known, for want of a word from this member.
  [[nodiscard]] bool awaits(const Log& log) const;
  // Ends the removed logs, if no member is awaited.
  void close_logs();

 private:
  void enrol(const Member& member, const Patch& patch, const Stamp& highest);

  void remove(const Remove& remove, const Patch& patch, const Stamp& highest);

  struct Removed {
    std::uint64_t changes = UINT64_MAX;  // Of the roster, when this was summed.
    std::uint64_t sum = 0;
    bool has_open_log = false;
  };
  const Removed& removed() const;

  Logs& logs_;
  const View& tree_;
  mutable Removed removed_;
  bool is_on_notice_ = false;
};

}  // namespace patchfs
