// Programs that lock files, and the oracles for locks.
#pragma once

#include <list>

#include "sim/cluster.h"
#include "sim/witness.h"

namespace patchfs::sim {

// They open files behind the back of the simulated kernel, and only lock them.
class Lockers {
 public:
  Lockers(Random& random, Cluster& cluster, Witness& witness)
      : random_(random), cluster_(cluster), witness_(witness) {}

  void tick();  // In a storm.
  void release_all();
  // Each member in turn gets a lock. Requires: no faults, and all removals are over.
  void check_all_can_lock();

 private:
  struct Locker {
    Host* host = nullptr;
    std::uint64_t crashes = 0;
    FileId file{};
    Id inode;
    Lock lock;
    Locks::Ticket ticket{};
    bool holds = false;
  };
  struct Release {
    Host* host = nullptr;
    std::uint64_t crashes = 0;
    Progress shown{};
  };

  void begin(Host& host, Locks::Manner manner);
  void take_answers();
  void check_grant(const Locker& locker);
  void end(std::list<Locker>::iterator locker);

  Random& random_;
  Cluster& cluster_;
  Witness& witness_;
  std::list<Locker> lockers_;
  std::map<Id, Release> releases_;
  std::set<Id> forced_;
  std::uint64_t owners_ = 0;
};

}  // namespace patchfs::sim
