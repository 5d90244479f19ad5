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

// Refuses a missing file, a damaged one, and any format but kStoreFormat. Damage further in shows
// when it is read: see lmdb_table.h.
Result<std::unique_ptr<Database>> open_lmdb(const std::filesystem::path& path);

// Whether this thread is in a call to LMDB, which a damaged page can crash. For signal handlers.
bool is_inside_lmdb();

}  // namespace patchfs
