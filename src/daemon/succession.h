// How a new node takes the place of an old one in a state directory. It survives a crash anywhere.
#pragma once

#include <filesystem>

#include "cache/cache_status.h"
#include "daemon/state_directory.h"

namespace patchfs {

// In a former node's mark. Any other text, such as one cut short, means that it must be kept.
constexpr ByteView kAllSalvaged = "all\n";

bool is_all_salvaged(const std::filesystem::path& former);

// What a new node needs beside the old one, and the disk lacks. Of a cache, only its unsent bytes
// must be copied.
std::uint64_t shortfall_for_successor(const std::filesystem::path& directory,
                                      const std::optional<CacheStatus>& cache);

// Moves the directory's node into a new `former.N`, and the node in `successor` to where it was.
// `token_name` is kept with the former.
Result<void> swap_in_successor(const StateDirectory& directory, ByteView token_name);
// Does nothing unless a swap was left half done.
Result<void> finish_swap(const StateDirectory& directory);

// For a successor that another token began. If it may be a member, it becomes a former node.
Result<void> abandon_successor(const StateDirectory& directory);
Result<void> discard_former(const std::filesystem::path& former);
// Renames it to `kept.N`, which only its own daemon reads again, and returns that.
Result<std::filesystem::path> set_aside(const std::filesystem::path& former);

}  // namespace patchfs
