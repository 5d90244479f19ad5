#include "daemon/succession.h"

#include <array>
#include <cstdio>

#include "cache/budget.h"
#include "core/files.h"
#include "daemon/layout.h"
#include "node/reserve.h"

namespace patchfs {
namespace {

namespace fs = std::filesystem;

// All of a node but its settings, which stay.
constexpr std::array kParts{layout::kDatabase, layout::kDatabaseLock, layout::kSegments,
                            layout::kVolumeKey, layout::kNodeKey};
constexpr std::string_view kOld = "old";
constexpr std::string_view kDiscarded = "discarded";

Result<void> move(const fs::path& from, const fs::path& to) {
  if (!is_present(from)) return {};
  if (std::rename(from.c_str(), to.c_str()) != 0)
    return fail_errno("cannot move " + printable_path(from));
  PATCHFS_TRY(sync_directory(to.parent_path()));
  return sync_directory(from.parent_path());
}

Result<void> move_parts(const fs::path& from, const fs::path& to) {
  for (const std::string_view part : kParts) PATCHFS_TRY(move(from / part, to / part));
  return {};
}

Result<void> remove_tree(const fs::path& path) {
  std::error_code error;
  fs::remove_all(path, error);
  if (!error) return sync_directory(path.parent_path());
  return fail(std::errc{error.value()}, "cannot remove {}: {}", printable_path(path),
              error.message());
}

fs::path unused_name(const fs::path& directory, std::string_view stem) {
  for (int number = 1;; ++number) {
    fs::path path = directory / fmt::format("{}{}", stem, number);
    if (!is_present(path)) return path;
  }
}

}  // namespace

bool is_all_salvaged(const fs::path& former) {
  return read_small_file(former / layout::kSalvaged) == kAllSalvaged;
}

std::uint64_t shortfall_for_successor(const fs::path& directory,
                                      const std::optional<CacheStatus>& cache) {
  const fs::space_info space = fs::space(directory);
  std::uint64_t needed = reserve_of(space.capacity);
  if (cache) {
    needed += cache->unsent_bytes + fs::file_size(directory / layout::kDatabase) + kMinCacheBytes;
  } else {
    std::error_code ignored;
    for (const fs::directory_entry& entry :
         fs::directory_iterator(directory / layout::kSegments, ignored))
      needed += entry.is_regular_file() ? entry.file_size() : 0;
  }
  return needed - std::min<std::uint64_t>(needed, space.available);
}

Result<void> swap_in_successor(const StateDirectory& directory, ByteView token_name) {
  const fs::path old = directory / layout::kSuccessor / kOld;
  PATCHFS_TRY(remove_tree(old));
  fs::create_directory(old);
  PATCHFS_TRY(write_new_file(old / layout::kJoining, token_name));
  PATCHFS_TRY(sync_directory(old.parent_path()));
  PATCHFS_TRY(move(directory / layout::kSuccessor, directory / layout::kSwappingOut));
  return finish_swap(directory);
}

Result<void> finish_swap(const StateDirectory& directory) {
  const fs::path swapping_in = directory / layout::kSwappingIn;
  if (const fs::path swapping_out = directory / layout::kSwappingOut; is_present(swapping_out)) {
    PATCHFS_TRY(move_parts(directory.path(), swapping_out / kOld));
    PATCHFS_TRY(move(swapping_out, swapping_in));
  }
  PATCHFS_TRY(move_parts(swapping_in, directory.path()));
  PATCHFS_TRY(move(swapping_in / kOld, unused_name(directory.path(), layout::kFormer)));
  PATCHFS_TRY(remove_tree(directory / kDiscarded));
  return remove_tree(swapping_in);
}

Result<void> abandon_successor(const StateDirectory& directory) {
  const fs::path path = directory / layout::kSuccessor;
  if (!check_initialised(path)) return remove_tree(path);
  if (is_present(path / layout::kJoining)) PATCHFS_TRY(remove_file(path / layout::kJoining));
  if (!is_present(path / layout::kSalvaged))
    PATCHFS_TRY(write_new_file(path / layout::kSalvaged, kAllSalvaged));
  return move(path, unused_name(directory.path(), layout::kFormer));
}

// Half of one would pass for a damaged one.
Result<void> discard_former(const fs::path& former) {
  const fs::path discarded = former.parent_path() / kDiscarded;
  PATCHFS_TRY(move(former, discarded));
  return remove_tree(discarded);
}

Result<fs::path> set_aside(const fs::path& former) {
  fs::path kept = unused_name(former.parent_path(), layout::kKept);
  if (!is_present(former / layout::kSettings))
    PATCHFS_TRY(write_new_file(former / layout::kSettings, ""));
  PATCHFS_TRY(move(former, kept));
  return kept;
}

}  // namespace patchfs
