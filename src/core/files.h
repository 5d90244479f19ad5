// Small files that are read or written whole.
#pragma once

#include <filesystem>
#include <string>

#include "core/bytes.h"
#include "core/result.h"

namespace patchfs {

// A path as a message shows it.
std::string printable_path(const std::filesystem::path& path);

// False also if that cannot be found out.
bool is_present(const std::filesystem::path& path);

// Refuses a file of more than 64 KiB.
Result<Bytes> read_small_file(const std::filesystem::path& path);

// Makes a file that only its owner can open. Both are durable on return.
Result<void> write_new_file(const std::filesystem::path& path, ByteView bytes);
// The same, in place of any that has the name. A crash leaves the one or the other.
Result<void> replace_file(const std::filesystem::path& path, ByteView bytes);
Result<void> remove_file(const std::filesystem::path& path);

Result<void> sync_directory(const std::filesystem::path& path);

}  // namespace patchfs
