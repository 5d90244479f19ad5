#include "sim/link/command.h"

#include <sys/signalfd.h>

#include <csignal>
#include <cstdio>

#include "core/descriptor.h"

namespace patchfs {
namespace {

// The link goes on even if no one reads its output any more.
void say(const std::string& line) {
  std::puts(line.c_str());
  std::fflush(stdout);
}

void report(std::string_view event, const Shaper& shaper) {
  const Relayed relayed = shaper.relayed();
  say(fmt::format("{} forward={} backward={}", event, relayed.forward_bytes,
                  relayed.backward_bytes));
}

}  // namespace

Result<void> run_link(const Address& listen, const Address& target, Shape shape) {
  sigset_t handled;
  sigemptyset(&handled);
  for (const int number : {SIGUSR1, SIGUSR2, SIGHUP, SIGTERM, SIGINT}) sigaddset(&handled, number);
  pthread_sigmask(SIG_BLOCK, &handled, nullptr);
  std::signal(SIGPIPE, SIG_IGN);
  const Descriptor signals(signalfd(-1, &handled, SFD_CLOEXEC));
  if (!signals) return fail_errno("cannot wait for signals");

  Result<Shaper> shaper = Shaper::open(listen, target, shape);
  PATCHFS_TRY(shaper);
  say(fmt::format("ready listen={} to={}", listen.text(), target.text()));

  while (true) {
    shaper->run(signals.get());
    signalfd_siginfo received{};
    if (read(signals.get(), &received, sizeof(received)) < 0) {
      return fail_errno("cannot read a signal");
    }
    switch (received.ssi_signo) {
      case SIGUSR1:
        shaper->cut();
        report("cut", *shaper);
        break;
      case SIGUSR2:
        shaper->heal();
        report("healed", *shaper);
        break;
      case SIGHUP: report("relayed", *shaper); break;
      default: report("stopped", *shaper); return {};
    }
  }
}

}  // namespace patchfs
