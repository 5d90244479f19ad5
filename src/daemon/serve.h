// The life of patchfsd, from its start to its last flush.
#pragma once

#include <filesystem>
#include <optional>

#include "core/result.h"

namespace patchfs {

// Returns after a stop signal or an unmount. Requires: the process has no other thread.
Result<void> serve(const std::filesystem::path& directory,
                   const std::optional<std::filesystem::path>& mount_point);

}  // namespace patchfs
