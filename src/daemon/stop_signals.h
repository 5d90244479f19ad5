// The signals that ask a process to stop, as a descriptor.
#pragma once

#include "core/descriptor.h"
#include "core/result.h"

namespace patchfs {

// Blocks SIGTERM, SIGINT and, unless `nohup` has it ignored, SIGHUP. The result is readable from
// the first of them on. Requires: the process has no other thread.
Result<Descriptor> catch_stop_signals();

}  // namespace patchfs
