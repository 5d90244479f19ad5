// libFuzzer's entry points. PATCHFS_FUZZ_TARGET names the target, and its examples are written to
// the folder PATCHFS_FUZZ_CORPUS.
#include <cstdlib>
#include <fstream>

#include "core/result.h"
#include "crypto/identity.h"
#include "tests/fuzz/targets.h"

namespace {

using namespace patchfs;

const fuzz::Target* target = nullptr;

}  // namespace

extern "C" int LLVMFuzzerInitialize(int* /*argc*/, char*** /*argv*/) {
  init_crypto();
  const char* const name = std::getenv("PATCHFS_FUZZ_TARGET");
  target = std::ranges::find(fuzz::kTargets, name == nullptr ? "" : name, &fuzz::Target::name);
  if (target == fuzz::kTargets.end()) {
    fmt::print(stderr, "PATCHFS_FUZZ_TARGET must name one of these:\n");
    for (const fuzz::Target& each : fuzz::kTargets) fmt::print("{}\n", each.name);
    std::exit(2);
  }
  if (const char* const corpus = std::getenv("PATCHFS_FUZZ_CORPUS")) {
    int number = 0;
    for (const Bytes& example : target->examples()) {
      std::ofstream(fmt::format("{}/example-{}", corpus, ++number)) << example;
    }
  }
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  target->run({data, size});
  return 0;
}
