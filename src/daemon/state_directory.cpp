#include "daemon/state_directory.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <thread>

#include "core/files.h"
#include "daemon/layout.h"

namespace patchfs {
namespace {

namespace fs = std::filesystem;

// Requires: `path` is canonical.
bool is_within(fs::path path, const fs::path& top) {
  std::error_code ignored;
  while (!fs::equivalent(path, top, ignored)) {
    if (path == path.root_path()) return false;
    path = path.parent_path();
  }
  return true;
}

std::vector<fs::path> entries_named(const fs::path& directory, std::string_view stem) {
  std::vector<fs::path> paths;
  std::error_code ignored;
  for (const fs::directory_entry& entry : fs::directory_iterator(directory, ignored)) {
    if (entry.path().filename().string().starts_with(stem)) paths.push_back(entry);
  }
  std::ranges::sort(paths);
  return paths;
}

Result<fs::path> real_path(const fs::path& path) {
  std::error_code error;
  fs::path real = fs::canonical(path, error);
  if (!error) return real;
  return fail(std::errc{error.value()}, "cannot find {}: {}", printable_path(path),
              error.message());
}

}  // namespace

bool is_half_swapped(const fs::path& path) {
  return is_present(path / layout::kSwappingOut) || is_present(path / layout::kSwappingIn);
}

Result<void> check_initialised(const fs::path& path) {
  const std::string name = printable_path(path);
  if (is_half_swapped(path)) {
    return fail(std::errc::no_such_file_or_directory,
                "the `sitectl rejoin` of {} has not finished\nRun that command again.", name);
  }
  if (is_present(path / layout::kDraft)) {
    return fail(std::errc::no_such_file_or_directory,
                "{} is not initialised: the `sitectl init` or `sitectl join` that was making it "
                "has not finished\nRun that command again.",
                name);
  }
  if (errno == EACCES) {
    return fail(std::errc::permission_denied,
                "cannot open {}: permission denied\nRun this as the user who owns it.", name);
  }
  if (is_present(path / layout::kNodeKey) || is_present(path / layout::kDatabase)) return {};
  return fail(std::errc::no_such_file_or_directory,
              "{} is not initialised: {}\n"
              "Check the path, or make a node there with `sitectl init` or `sitectl join`.",
              name, is_present(path) ? "it is not a state directory" : "it does not exist");
}

Result<void> StateDirectory::check_owner(const fs::path& path) {
  // Files that root added would shut the owner out.
  struct stat key{};
  if (stat((path / layout::kNodeKey).c_str(), &key) == 0 && key.st_uid != geteuid()) {
    return fail(std::errc::permission_denied,
                "{} belongs to the user with id {}\n"
                "Run this as that user, or take the directory over with `chown -R`.",
                printable_path(path), key.st_uid);
  }
  return {};
}

Result<StateDirectory> StateDirectory::open(const fs::path& path) {
  PATCHFS_TRY(check_initialised(path));
  PATCHFS_TRY(check_owner(path));
  return real_path(path).and_then(lock);
}

Result<StateDirectory> StateDirectory::lock(const fs::path& path) {
  const std::string name = printable_path(path);
  Descriptor file(::open((path / layout::kLock).c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600));
  if (!file) return fail_errno("cannot lock " + name);

  // A daemon that was just killed takes a moment to let go. Unlike flock, this kind of lock names
  // its holder, and no child inherits it.
  constexpr int kTries = 20;
  struct flock whole{.l_type = F_WRLCK, .l_whence = SEEK_SET};
  for (int tries = 1; fcntl(file.get(), F_SETLK, &whole) != 0; ++tries) {
    if (errno != EAGAIN && errno != EACCES) return fail_errno("cannot lock " + name);
    if (tries == kTries) {
      fcntl(file.get(), F_GETLK, &whole);
      return fail(std::errc::device_or_resource_busy,
                  "{} is in use by process {}\n"
                  "A state directory has one daemon. Use that one, or stop it first.",
                  name, whole.l_pid);
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
  }

  // A draft that fails takes its lock file with it.
  struct stat locked{};
  if (fstat(file.get(), &locked) != 0) return fail_errno("cannot lock " + name);
  if (locked.st_nlink == 0) {
    return fail(std::errc::device_or_resource_busy,
                "{} was in use by another process\nRun this command again.", name);
  }
  return StateDirectory(path, std::move(file));
}

Result<NodeSettings> StateDirectory::read_settings() const {
  const fs::path file = path_ / layout::kSettings;
  const Result<Bytes> text = read_small_file(file);
  if (!text) {
    return fail(text.error().code, "{}\nRestore it. With an empty one, the node only dials out.",
                text.error().what);
  }
  return parse_node_settings(*text).map_error([&](const Error& error) {
    return Error{error.code, fmt::format("{}: {}", printable_path(file), error.what)};
  });
}

Result<void> StateDirectory::check_apart_from(const fs::path& mount_point) const {
  const Result<fs::path> real = real_path(mount_point);
  PATCHFS_TRY(real);
  const bool covers = is_within(path_, *real);
  if (!covers && !is_within(*real, path_)) return {};
  return fail(std::errc::invalid_argument,
              "cannot mount on {}: it {} the state directory {}\n"
              "Choose a mount point apart from it.",
              printable_path(mount_point), covers ? "would hide" : "lies inside",
              printable_path(path_));
}

std::vector<fs::path> StateDirectory::former_nodes() const {
  return entries_named(path_, layout::kFormer);
}

std::vector<fs::path> kept_nodes(const fs::path& path) {
  return entries_named(path, layout::kKept);
}

Result<void> StateDirectory::check_rejoined() const {
  for (const fs::path& former : former_nodes()) {
    if (is_present(former / layout::kSalvaged)) continue;
    return fail(std::errc::resource_unavailable_try_again,
                "`sitectl rejoin` has yet to bring in the unsent work in {}\n"
                "Run that command again. To do without that work, move that directory away.",
                printable_path(former));
  }
  return {};
}

Result<void> StateDirectory::end_join() const {
  const fs::path mark = path_ / layout::kJoining;
  return is_present(mark) ? remove_file(mark) : Result<void>();
}

}  // namespace patchfs
