#pragma once

#include <filesystem>
#include <optional>

#include "core/bytes.h"
#include "core/result.h"

namespace patchfs {

// Whether a symlink at the end of a path stands for its target.
enum class LastLink : std::uint8_t { followed, kept };

// From the volume's root, in normal form. If `given` names something inside the mount, as the shell
// would read it, that is meant. Otherwise it starts at the root. `mount_point` may be empty.
Result<Bytes> volume_path(const std::filesystem::path& given,
                          const std::filesystem::path& mount_point, LastLink last);

}  // namespace patchfs
