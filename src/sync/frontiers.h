// Promises, and the prefixes of the queue that they make safe.
#pragma once

#include <map>
#include <vector>

#include "sync/wire.h"

namespace patchfs {

class Frontiers {
 public:
  Frontiers(Buffer& rows, const Logs& logs, const Queue& queue, const Identity& identity);

  // Keeps it if it is news. Fails if it is forged.
  Result<void> accept(const SignedPromise& promise);

  // Whether this node's key made that promise, and this node did not: proof that it is a restored
  // backup or a clone.
  [[nodiscard]] bool has_forgotten(const SignedPromise& promise) const;

  // Asks all members for receipts for this node's log through `number`. Zero asks for none.
  void await(std::uint64_t number) { awaited_ = number; }
  void set_cramped(bool cramped) { cramped_ = cramped; }

  // Whether this node has anything new to promise, and promising it.
  [[nodiscard]] bool has_news(bool whole) const;
  void promise(bool whole);

  struct Latest {
    Promise promise;
    SignedPromise wire;
  };
  [[nodiscard]] const Latest& latest(NodeId node) const;  // Its serial is 0 if there is none.

  // No patch of that member which is not yet shown here is stamped this early.
  [[nodiscard]] Stamp bound(NodeId node) const;
  // The least bound: nothing can be inserted through here, so these patches may retire.
  [[nodiscard]] Stamp settled() const;

  // A member that nothing more can retire without, and whose log is known to go on or is yet to
  // end.
  [[nodiscard]] std::optional<NodeId> laggard() const;

  // Moves the next two on.
  void advance();
  // Every member has settled this, and all that they made before they had is retired here. No peer
  // needs the patches through here any more.
  [[nodiscard]] const Stamp& horizon() const { return horizon_; }
  // A horizon of the horizon. A patch that raced a deletion can keep the deleted thing alive in
  // someone's view after they have settled the deletion; not after they have settled the race too.
  [[nodiscard]] const Stamp& collectable() const { return collectable_; }

 private:
  struct Promises {
    Latest latest;
    // A promise counts only once its log has come as far here. Under steady writing that is never
    // so of the latest, so some older ones wait too.
    std::vector<Promise> waiting;
    Promise retired;
  };

  void keep(const SignedPromise& wire, const Promise& promise);
  [[nodiscard]] Promise current(bool whole) const;

  Buffer& rows_;
  const Logs& logs_;
  const Queue& queue_;
  const Identity& identity_;
  std::map<NodeId, Promises> promises_;
  std::uint64_t awaited_ = 0;
  bool cramped_ = false;
  Stamp horizon_;
  Stamp collectable_;
  Stamp next_collectable_;
  Stamp next_collectable_at_;
};

}  // namespace patchfs
