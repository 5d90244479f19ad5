// One secret in a file of its own, with a format version and a checksum.
#pragma once

#include <filesystem>

#include "core/result.h"
#include "crypto/identity.h"

namespace patchfs {

// Only its owner can read the file, which must be new. Durable on return.
Result<void> write_key_file(const std::filesystem::path& path, const Secret& secret);

Result<Secret> read_key_file(const std::filesystem::path& path);

}  // namespace patchfs
