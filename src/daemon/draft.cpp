#include "daemon/draft.h"

#include <sys/stat.h>

#include <algorithm>
#include <array>

#include "core/files.h"
#include "daemon/key_file.h"
#include "daemon/layout.h"
#include "daemon/stored_node.h"

namespace patchfs {
namespace {

namespace fs = std::filesystem;

// All that a draft holds, but for its lock, its mark and the node's key.
constexpr std::array kParts{layout::kVolumeKey,    layout::kSettings, layout::kDatabase,
                            layout::kDatabaseLock, layout::kSegments, layout::kJoining};

tl::unexpected<Error> fail_to_make(const fs::path& path, std::error_code error) {
  return fail(std::errc{error.value()},
              "cannot make the state directory {}: {}\n"
              "Choose a directory that is new or empty, where you may write.",
              printable_path(path), error.message());
}

Result<void> check_vacant(const fs::path& path) {
  if (check_initialised(path) || is_half_swapped(path)) {
    return fail(std::errc::file_exists,
                "{0} is already a state directory, and was left as it is\n"
                "Start its node with `patchfsd {0}`, or choose another directory.",
                printable_path(path));
  }
  const bool is_draft = is_present(path / layout::kDraft);
  std::error_code error;
  for (const fs::directory_entry& entry : fs::directory_iterator(path, error)) {
    const std::string name = entry.path().filename();
    const bool is_part = name == layout::kDraft || name == layout::kNodeKey ||
                         std::ranges::find(kParts, name) != kParts.end();
    if (name == "lost+found" || name == layout::kLock || (is_draft && is_part)) continue;
    return fail(std::errc::directory_not_empty,
                "{} is not empty, and was left as it is\nChoose a directory that is new or empty.",
                printable_path(path));
  }
  if (error) return fail_to_make(path, error);
  return {};
}

}  // namespace

Result<std::unique_ptr<Draft>> Draft::begin(const fs::path& path) {
  std::error_code error;
  const fs::path absolute = fs::absolute(path, error);
  if (error) return fail_to_make(path, error);
  std::unique_ptr<Draft> draft(new Draft);
  PATCHFS_TRY(draft->make_directories(absolute));
  PATCHFS_TRY(draft->claim(absolute));
  return draft;
}

Draft::~Draft() {
  if (is_kept_) return;
  if (directory_ && remove_parts()) {
    unlink((*directory_ / layout::kNodeKey).c_str());
    unlink((*directory_ / layout::kDraft).c_str());
    unlink((*directory_ / layout::kLock).c_str());
  }
  while (!made_directories_.empty()) {
    rmdir(made_directories_.back().c_str());
    made_directories_.pop_back();
  }
}

Result<void> Draft::make_directories(const fs::path& path) {
  fs::path partial;
  for (const fs::path& part : path) {
    partial /= part;
    if (is_present(partial)) continue;
    if (mkdir(partial.c_str(), 0755) != 0) {
      return fail_to_make(path, {errno, std::generic_category()});
    }
    made_directories_.push_back(partial);
    PATCHFS_TRY(sync_directory(partial.parent_path()));
  }
  return {};
}

Result<void> Draft::claim(const fs::path& path) {
  // Before the lock, to leave no file in another's directory; and after it, for a race.
  PATCHFS_TRY(check_vacant(path));
  if (chmod(path.c_str(), 0700) != 0) return fail_to_make(path, {errno, std::generic_category()});
  Result<StateDirectory> locked = StateDirectory::lock(path);
  PATCHFS_TRY(locked);
  PATCHFS_TRY(check_vacant(path));
  directory_ = *std::move(locked);

  const fs::path key_file = path / layout::kNodeKey;
  if (!is_present(path / layout::kDraft)) PATCHFS_TRY(write_new_file(path / layout::kDraft, ""));
  if (const Result<Secret> earlier = read_key_file(key_file)) {
    node_seed_ = *earlier;
    keep();
  } else {
    unlink(key_file.c_str());  // Half written, if it is there.
    node_seed_ = random_secret();
    PATCHFS_TRY(write_key_file(key_file, node_seed_));
  }
  return remove_parts();
}

Result<void> Draft::remove_parts() {
  PATCHFS_ASSERT(directory_.has_value());
  for (const std::string_view part : kParts) {
    std::error_code error;
    fs::remove_all(*directory_ / part, error);
    if (error) return fail_to_make(directory_->path(), error);
  }
  return {};
}

Result<void> Draft::mark_joining(ByteView token_name) {
  PATCHFS_ASSERT(directory_.has_value());
  return write_new_file(*directory_ / layout::kJoining, token_name);
}

Result<StateDirectory> Draft::finish(const NodeSettings& settings,
                                     const std::optional<Secret>& volume_key,
                                     absl::FunctionRef<void(Node&)> start) {
  PATCHFS_ASSERT(directory_.has_value());
  const StateDirectory& directory = *directory_;
  if (volume_key) PATCHFS_TRY(write_key_file(directory / layout::kVolumeKey, *volume_key));
  PATCHFS_TRY(write_new_file(directory / layout::kSettings, to_toml(settings)));
  PATCHFS_TRY(StoredNode::create(directory, start));
  PATCHFS_TRY(sync_directory(directory.path()));
  // Without its mark, a directory that is partly removed would pass for a node.
  keep();
  PATCHFS_TRY(remove_file(directory / layout::kDraft));
  return *std::move(directory_);
}

}  // namespace patchfs
