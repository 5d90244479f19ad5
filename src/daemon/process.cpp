#include "daemon/process.h"

#include <sys/resource.h>

#include <csignal>

#include "crypto/identity.h"

namespace patchfs {

void prepare_process() {
  init_crypto();
  const rlimit nothing{};
  setrlimit(RLIMIT_CORE, &nothing);
  rlimit files{};
  getrlimit(RLIMIT_NOFILE, &files);
  files.rlim_cur = files.rlim_max;
  setrlimit(RLIMIT_NOFILE, &files);
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
}

}  // namespace patchfs
