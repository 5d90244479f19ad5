// Signs whatever it is given, as a member of the rig's volume.
#pragma once

#include "tests/fuzz/rig.h"

namespace patchfs::fuzz {

struct Forger {
  // The item that carries these patches as the next batch of its log.
  Bytes batch(std::vector<Bytes> patches) {
    const Identity& self = identity(number);
    PackedBatch packed{self.id(), held + 1, chain};
    for (const Bytes& patch : patches) chain = patchfs::chain(chain, patch);
    held += patches.size();
    packed.signature = self.sign(make_key(ByteView("patchfs batch"), self.id(), held, chain));
    packed.patches = compress_strings(std::move(patches));
    return encode(Item{std::move(packed)});
  }

  [[nodiscard]] SignedPromise sign(const Promise& promise) const {
    const Bytes bytes = encode(promise);
    return {identity(number).id(), bytes,
            identity(number).sign(make_key(ByteView("patchfs promise"), bytes))};
  }

  std::size_t number = 0;
  std::uint64_t held = 0;
  Digest chain{};
};

}  // namespace patchfs::fuzz
