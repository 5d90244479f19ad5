// Requests for locks that are not yet answered.
#pragma once

#include <map>

#include "mount/coherence.h"
#include "mount/request.h"
#include "volume/locks.h"

namespace patchfs {

class LockWaiters {
 public:
  LockWaiters(Locks& locks, const Coherence& coherence) : locks_(locks), coherence_(coherence) {}

  void request(Request request, FileId file, const Lock& lock, Locks::Manner manner);
  // Returns whether it changed the locks.
  bool after_step();

 private:
  struct Waiter {
    Request request;
    Locks::Manner manner{};
  };

  void answer();

  Locks& locks_;
  const Coherence& coherence_;
  std::map<Locks::Ticket, Waiter> waiters_;
};

}  // namespace patchfs
