#pragma once

#include <filesystem>
#include <memory>

#include "core/result.h"
#include "store/database.h"

namespace patchfs {

// Makes an empty database of the current format in the file `path`, which must not exist.
Result<std::unique_ptr<Database>> create_lmdb(const std::filesystem::path& path);

// Refuses a missing file, a damaged one, and any format but kStoreFormat.
Result<std::unique_ptr<Database>> open_lmdb(const std::filesystem::path& path);

}  // namespace patchfs
