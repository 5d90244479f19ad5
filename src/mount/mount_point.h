// The directory that a volume is mounted on.
#pragma once

#include <filesystem>
#include <string_view>

#include "core/result.h"
#include "mount/shield.h"

namespace patchfs {

// Our mounts have the type "fuse." and this.
constexpr std::string_view kSubtype = "patchfs";

// As Mount::prepare.
Result<Shield> prepare_mount_point(const std::filesystem::path& path);

}  // namespace patchfs
