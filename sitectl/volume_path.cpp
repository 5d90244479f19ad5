#include "sitectl/volume_path.h"

#include "core/files.h"

namespace patchfs {
namespace {

namespace fs = std::filesystem;

// Empty unless `path` lies in `top`.
std::optional<fs::path> part_below(const fs::path& top, const fs::path& path) {
  std::error_code error;
  fs::path part = fs::weakly_canonical(fs::absolute(path, error), error).lexically_relative(top);
  if (error || top.empty() || part.empty() || *part.begin() == "..") return std::nullopt;
  return part;
}

// `may_be_gone` says that its absence is no reason to look for it from the root.
Result<Bytes> followed_path(const fs::path& given, const fs::path& mount_point, bool may_be_gone) {
  std::optional<fs::path> path = part_below(mount_point, given);
  const fs::path from_root = mount_point / given.relative_path();
  if (!path || (!may_be_gone && !is_present(given) && is_present(from_root))) {
    path = part_below(mount_point, from_root).value_or(given.relative_path());
  }
  Bytes normal;
  for (const fs::path& name : path->lexically_normal()) {
    if (name == "..") {
      return fail(
          std::errc::invalid_argument,
          "{} is not in the volume\nGive a path inside the mount, or from the volume's root.",
          printable_path(given));
    }
    if (name != "." && !name.empty()) normal += (normal.empty() ? "" : "/") + name.native();
  }
  return normal;
}

}  // namespace

Result<Bytes> volume_path(const fs::path& given, const fs::path& mount_point, LastLink last) {
  const fs::path name = given.filename();
  if (last == LastLink::followed || name.empty() || name == "." || name == ".." ||
      (part_below(mount_point, given) == "." &&
       !part_below(mount_point, given.parent_path() / ".")))
    return followed_path(given, mount_point, last == LastLink::kept);
  return followed_path(given.has_parent_path() ? given.parent_path() : ".", mount_point, true)
      .map([&](const Bytes& above) { return (fs::path(above) / name).native(); });
}

}  // namespace patchfs
