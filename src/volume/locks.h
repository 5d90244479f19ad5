// Locks across sites.
#pragma once

#include <functional>
#include <list>
#include <map>
#include <set>

#include "volume/lock_table.h"
#include "volume/writer.h"

namespace patchfs {

// Any lock on a file needs its token, which moves by patches: a node asks, and the holder gives
// once it has no lock on the file. So whoever gets a lock shows all that the last holder wrote.
class Locks {
 public:
  // What the node knows of the others.
  struct Company {
    std::function<bool(NodeId)> reaches;
    std::function<bool()> is_member;
    std::function<std::optional<NodeId>()> steward;  // At a cache: the server for its idle tokens.
  };
  struct Parts {
    Buffer& rows;
    const View& tree;
    const Logs& logs;
    Files& files;
    Writer& writer;
    const Clock& clock;
    Company company;
  };
  Locks(Parts parts, const VolumeTuning& tuning);

  // `test` and `attempt` wait for the token only, and only for VolumeTuning::token_patience.
  enum class Manner : std::uint8_t { test, attempt, wait };
  enum class Ticket : std::uint64_t {};
  struct Answer {
    Ticket ticket{};
    // For a test: what is in the way, if anything. A token that is elsewhere counts as a lock on
    // all.
    Result<std::optional<Lock>> outcome;
  };
  // Each is answered once, unless it is cancelled. A lock of the type `none` unlocks.
  // Requires: the file is open.
  Ticket request(FileId file, const Lock& lock, Manner manner);
  bool cancel(Ticket ticket);  // False if it is answered already.
  std::vector<Answer> take_answers() { return std::exchange(answers_, {}); }

  void close_descriptor(FileId file, std::uint64_t owner);
  void close_handle(FileId file, std::uint64_t handle);
  // Whether any program has ever asked this node for a range lock.
  [[nodiscard]] bool are_ranges_used() const { return are_ranges_used_; }

  struct Standing {
    Id inode;
    NodeId holder{};
    std::vector<NodeId> waiters;
    std::vector<Lock> held;  // Here.
    std::vector<Lock> wanted;
  };
  // The files that are locked here, or for which anyone waits.
  [[nodiscard]] std::vector<Standing> survey() const;
  // By force. Returns who had it.
  NodeId take(Id inode);

  // The rest is for Volume and Node.
  void note_created(std::uint64_t number) { last_created_ = number; }
  void review(Id inode);                    // Its token has moved, or is asked for.
  void review_all() { cursor_.emplace(); }  // Members have come or gone.
  void note_dropped();                      // As in Files.
  std::optional<Instant> tick();
  // Whether a patch was issued since the last call. Another node waits for it to be committed.
  bool take_urgency() { return std::exchange(is_urgent_, false); }

 private:
  struct Wait {
    Ticket ticket{};
    Lock lock;
    Manner manner{};
    Instant deadline;
  };
  struct Contest {
    LockTable table;
    std::list<Wait> waits;
    std::optional<Instant> here_since = Instant::min();  // Of the token.
    std::optional<Instant> used;                         // Since it came.
    std::optional<Instant> wanted_since;                 // By another node.
    std::optional<std::uint64_t> drop_point;
    Instant wake = Instant::max();
  };

  [[nodiscard]] Id inode_of(FileId file) const;
  [[nodiscard]] NodeId holder_of(Id inode) const;
  [[nodiscard]] std::optional<NodeId> next_holder(Id inode) const;
  [[nodiscard]] bool would_deadlock(Id inode, const Lock& wanted) const;
  void issue(const MoveToken& move);

  void attend(Id inode);
  // These return when to attend again.
  Instant attend_here(Id inode, Contest& contest);
  Instant attend_elsewhere(Id inode, Contest& contest);
  Instant return_if_idle(Id inode, Contest& contest);
  Instant answer_waits(Contest& contest, bool admits_newcomers);
  void give(Id inode, Contest& contest, NodeId to);

  // In locks_chores.cpp.
  void review_some();
  Instant give_created();

  Parts parts_;
  VolumeTuning tuning_;
  std::map<Id, Contest> contests_;
  std::set<std::pair<Instant, Id>> timers_;
  std::set<Id> dropping_;
  std::map<Ticket, Id> tickets_;
  // A conflict may move an open file to another inode. Its locks stay with the first.
  std::map<FileId, Id> locked_as_;
  std::vector<Answer> answers_;
  std::uint64_t last_ticket_ = 0;
  bool are_ranges_used_;
  bool is_urgent_ = false;
  std::optional<Bytes> cursor_{std::in_place};  // Of a pass over all tokens that have moved.

  // Numbers in this node's log.
  std::uint64_t last_created_ = 0;
  std::uint64_t idle_through_ = 0;  // By `next_gift_`.
  std::uint64_t given_through_ = 0;
  Instant next_gift_;
};

}  // namespace patchfs
