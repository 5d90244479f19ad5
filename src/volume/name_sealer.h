// Seals names, and remembers the last: a lookup comes before each create, and the kernel asks every
// new file for the same xattr.
#pragma once

#include <optional>

#include "crypto/volume_key.h"

namespace patchfs {

class NameSealer {
 public:
  explicit NameSealer(const VolumeKey& key) : key_(key) {}

  const Bytes& seal(ByteView name) {
    if (name_ != name) {
      name_ = name;
      sealed_ = key_.seal_name(name);
    }
    return sealed_;
  }

 private:
  const VolumeKey& key_;
  std::optional<Bytes> name_;
  Bytes sealed_;
};

}  // namespace patchfs
