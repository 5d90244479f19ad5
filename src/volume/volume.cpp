// The part of Volume that Node drives.
#include "volume/volume.h"

#include "volume/impact.h"

namespace patchfs {

Volume::Volume(const Parts& parts, const VolumeTuning& tuning)
    : queue_(parts.queue),
      tree_(parts.queue.tree()),
      chunks_(parts.chunks),
      key_(parts.key),
      spelling_(tree_, key_, parts.logs),
      files_(tree_, parts.chunks),
      reader_(parts.chunks, key_, parts.fetch),
      writer_(queue_, files_, parts.chunks, key_, parts.clock, tuning),
      tidier_({tree_, parts.logs, files_, reader_, writer_, key_, parts.clock}, tuning),
      renames_(parts.clock) {}

std::optional<Instant> Volume::tick() {
  const std::optional<Instant> tidy = tidier_.tick();
  const std::optional<Instant> write = writer_.tick();
  return tidy && write ? std::min(tidy, write) : std::max(tidy, write);
}

Stale Volume::preview() {
  writer_.flush();
  queue_.catch_up();
  return Impact(queue_, files_, spelling_).stale();
}

Stale Volume::show() {
  writer_.flush();
  queue_.catch_up();
  Impact impact(queue_, files_, spelling_);
  queue_.show();
  impact.follow();
  tidier_.nudge();
  return impact.stale();
}

}  // namespace patchfs
