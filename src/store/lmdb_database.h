#pragma once

#include <filesystem>
#include <memory>

#include "core/result.h"
#include "store/database.h"

namespace patchfs {

// The row of Table::meta that holds kStoreFormat, in four bytes.
constexpr ByteView kFormatKey = "format";

// Makes an empty database of the current format in the file `path`, which must not exist.
Result<std::unique_ptr<Database>> create_lmdb(const std::filesystem::path& path);

// Refuses a missing file, a damaged one, and any format but kStoreFormat. LMDB has no checksums, so
// damage further in shows only when it is read.
Result<std::unique_ptr<Database>> open_lmdb(const std::filesystem::path& path);

}  // namespace patchfs
