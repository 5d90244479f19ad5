// patchfsd: the command line.
#include <getopt.h>

#include <array>
#include <cstdio>
#include <exception>

#include "daemon/process.h"
#include "daemon/serve.h"

namespace patchfs {
namespace {

constexpr int kDone = 0;
constexpr int kFailed = 1;
constexpr int kWrongUsage = 2;

constexpr const char* kHelp = R"(Runs one node of a PatchFS volume, in the foreground.
Usage: patchfsd DIR [MOUNTPOINT]

  DIR          The node's state directory, from `sitectl init` or `sitectl join`
  MOUNTPOINT   Where to mount the volume. Without it, the node only stores and relays

  -h, --help   Print this help
  --version    Print the version

SIGTERM, SIGINT or an unmount stops it, once all that was written is on disk.

Example:
  patchfsd /srv/patchfs /mnt/work)";

int complain(int exit_code, const char* what) {
  std::fprintf(stderr, "patchfsd: %s\n", what);
  return exit_code;
}

int run(int argc, char** argv) {
  constexpr const char* kUsage = "wrong usage\nRun it as `patchfsd DIR [MOUNTPOINT]`.";
  constexpr std::array kOptions{option{"help", no_argument, nullptr, 'h'},
                                option{"version", no_argument, nullptr, 'v'}, option{}};
  opterr = 0;
  switch (getopt_long(argc, argv, "h", kOptions.data(), nullptr)) {
    case -1: break;
    case 'h': std::puts(kHelp); return kDone;
    case 'v': std::puts("patchfsd " PATCHFS_VERSION); return kDone;
    default: return complain(kWrongUsage, kUsage);
  }
  const int paths = argc - optind;
  if (paths < 1 || paths > 2 || *argv[optind] == '\0') return complain(kWrongUsage, kUsage);

  prepare_process();
  std::optional<std::filesystem::path> mount_point;
  if (paths == 2) mount_point = argv[optind + 1];
  const Result<void> served = serve(argv[optind], mount_point);
  return served ? kDone : complain(kFailed, served.error().what.c_str());
}

}  // namespace
}  // namespace patchfs

int main(int argc, char** argv) {
  try {
    return patchfs::run(argc, argv);
  } catch (const std::exception& error) {
    return patchfs::complain(patchfs::kFailed, error.what());
  }
}
