// Finds the caches that have been away for longer than the volume allows.
#pragma once

#include <map>

#include "sync/replicator.h"

namespace patchfs {

constexpr std::chrono::seconds kDefaultMaxAbsence = std::chrono::days(30);

// Counts the time that passes while this daemon runs, so a wrong clock removes no one.
class Absences {
 public:
  Absences(Buffer& rows, const Replicator& replicator, const Frontiers& frontiers,
           const Clock& clock, const SyncTuning& tuning)
      : rows_(rows),
        replicator_(replicator),
        frontiers_(frontiers),
        clock_(clock),
        tuning_(tuning),
        ticked_(clock.now()),
        all_reached_(clock.now()) {}

  // Also of those that rejoined by themselves while an operator was removing them.
  std::vector<Remove> tick(const View& tree);

 private:
  struct Absence {
    std::uint64_t promise = 0;  // The serial of the last that came.
    Duration length{};
    Duration saved{};
  };
  Absence& absence_of(NodeId node);

  Buffer& rows_;
  const Replicator& replicator_;
  const Frontiers& frontiers_;
  const Clock& clock_;
  SyncTuning tuning_;
  std::map<NodeId, Absence> absences_;
  Instant ticked_;
  Instant all_reached_;  // Since when every server is.
};

}  // namespace patchfs
