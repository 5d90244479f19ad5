// The part of Volume that Node drives.
#include "volume/volume.h"

#include "volume/impact.h"

namespace patchfs {

Volume::Volume(const Parts& parts, const VolumeTuning& tuning)
    : queue_(parts.queue),
      tree_(parts.queue.tree()),
      logs_(parts.logs),
      chunks_(parts.chunks),
      key_(parts.key),
      spelling_(tree_, key_, parts.logs),
      files_(tree_, parts.chunks),
      reader_(parts.chunks, key_, parts.fetch),
      writer_(queue_, files_, parts.chunks, key_, parts.clock, tuning),
      tidier_({tree_, parts.logs, files_, reader_, writer_, key_, parts.clock}, tuning),
      locks_({parts.rows, tree_, parts.logs, files_, writer_, parts.clock, parts.company}, tuning),
      snapshots_(tree_, key_),
      bulletin_(queue_, spelling_),
      renames_(parts.clock) {}

std::optional<Instant> Volume::tick() {
  std::optional<Instant> wake;
  for (const std::optional<Instant> due : {tidier_.tick(), locks_.tick(), writer_.tick()})
    wake = wake && due ? std::min(wake, due) : std::max(wake, due);
  return wake;
}

void Volume::note_dropped() {
  files_.note_dropped();
  locks_.note_dropped();
}

std::uint64_t Volume::spoil_all() {
  files_.spoil_all();
  return files_.drop_point();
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
  bulletin_.note_shown(impact.new_copies());
  for (const Id inode : impact.tokens()) locks_.review(inode);
  if (impact.moves_many_tokens()) locks_.review_all();
  tidier_.nudge();
  return impact.stale();
}

}  // namespace patchfs
