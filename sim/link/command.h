// `patchfs-sim link`: a Shaper that signals control.
#pragma once

#include "core/address.h"
#include "core/result.h"
#include "sim/link/shaper.h"

namespace patchfs {

// SIGUSR1 cuts the link, SIGUSR2 heals it, SIGHUP only reports, and SIGTERM or SIGINT ends it.
// Prints a line that starts with "ready" once it listens. Then each signal, once it has taken
// effect, gets a line "EVENT forward=BYTES backward=BYTES", where EVENT is cut, healed, relayed or
// stopped. Requires: the process has no other thread.
Result<void> run_link(const Address& listen, const Address& target, Shape shape);

}  // namespace patchfs
