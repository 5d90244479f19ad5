// LMDB trusts its file: a truncated or overwritten one can kill the process that maps it.
// Private to this folder.
#pragma once

#include <filesystem>

#include "core/result.h"

namespace patchfs::lmdb {

// Has a child process read the top of each table and look for lost pages. False if that killed it,
// or if pages are lost. An error that LMDB reports is left for whoever opens the file next.
Result<bool> is_safe_to_open(const std::filesystem::path& path);

}  // namespace patchfs::lmdb
