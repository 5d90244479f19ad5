#include <queue.pb-c.h>

#include "core/codec.h"
#include "queue/logs.h"
#include "queue/overlay.h"
#include "queue/queue.h"

namespace patchfs {

PATCHFS_CODEC(Log, log);
PATCHFS_CODEC(Seal, seal);
PATCHFS_CODEC(Footprint, footprint);
PATCHFS_CODEC(QueueState, queue_state);
PATCHFS_CODEC(Cut, cut);
PATCHFS_CODEC(CutPace, cut_pace);

}  // namespace patchfs
