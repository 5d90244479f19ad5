#include "daemon/stop_signals.h"

#include <sys/signalfd.h>

#include <csignal>

namespace patchfs {

Result<Descriptor> catch_stop_signals() {
  sigset_t stops;
  sigemptyset(&stops);
  sigaddset(&stops, SIGTERM);
  sigaddset(&stops, SIGINT);
  struct sigaction on_hangup{};
  sigaction(SIGHUP, nullptr, &on_hangup);
  if (on_hangup.sa_handler != SIG_IGN) sigaddset(&stops, SIGHUP);
  pthread_sigmask(SIG_BLOCK, &stops, nullptr);

  Descriptor signals(signalfd(-1, &stops, SFD_CLOEXEC));
  if (!signals) return fail_errno("cannot wait for signals");
  return signals;
}

}  // namespace patchfs
