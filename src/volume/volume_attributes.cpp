// The calls of Volume on attributes.
#include "volume/inode_number.h"
#include "volume/volume.h"

namespace patchfs {
namespace {

constexpr std::size_t kMaxXattrBytes = 64 * kKiB;
constexpr std::uint64_t kDirectoryBytes = 4096;

}  // namespace

Result<std::pair<File*, Inode>> Volume::inode_of(FileId file) {
  File* known = files_.find(file);
  if (known != nullptr && is_past(file))
    return inode_in_past(*known).map(
        [&](Inode inode) { return std::pair(known, std::move(inode)); });
  std::optional<Inode> inode =
      known == nullptr ? std::nullopt : find<Inode>(files_.tree_of(*known), known->inode);
  if (!inode) return fail(std::errc::no_such_file_or_directory);
  return std::pair(known, *std::move(inode));
}

Result<void> Volume::check_changeable(FileId file) const {
  if (is_past(file)) return fail(std::errc::read_only_file_system);
  if (jammed_) return fail(std::errc::no_space_on_device);
  return {};
}

Stat Volume::stat_of(const View& tree, Id id, const Inode& inode) const {
  Stat stat{.number = inode_number(id),
            .mode = inode.mode,
            .links = inode.names,
            .uid = inode.uid,
            .gid = inode.gid,
            .device = inode.device,
            .atime = inode.atime,
            .mtime = inode.mtime,
            .ctime = inode.ctime};
  if (inode.is_directory()) {
    const auto listing = load<Listing>(tree, id);
    stat.links = inode.names == 0 ? 0 : 2 + load<Subdirectories>(tree, id).count;
    stat.size = kDirectoryBytes;
    stat.mtime = listing.mtime;
    stat.ctime = std::max(stat.ctime, listing.ctime);
  } else if (S_ISLNK(inode.mode)) {
    stat.size = key_.open(inode.target).value_or("").size();
  } else {
    const auto version = load<Version>(tree, inode.version);
    stat.size = version.size;
    stat.filled_bytes = version.filled;
  }
  if (&tree == &tree_) writer_.amend(id, stat);
  return stat;
}

Result<Stat> Volume::stat(FileId file) {
  return inode_of(file).map([&](const auto& found) {
    const File& known = *found.first;
    Stat stat = stat_of(files_.tree_of(known), known.inode, found.second);
    if (known.vintage) stat.number = inode_number(known.inode, known.vintage->label);
    return stat;
  });
}

Result<void> Volume::set_attributes(FileId file, const NewAttributes& attributes) {
  const auto found = inode_of(file);
  PATCHFS_TRY(found);
  const auto is_bad = [](std::optional<Time> time) {
    return time && time->nanoseconds >= std::nano::den;
  };
  if (is_bad(attributes.atime) || is_bad(attributes.mtime) || attributes.permissions > ALLPERMS) {
    return fail(std::errc::invalid_argument);
  }
  PATCHFS_TRY(check_changeable(file));
  writer_.set_attributes(file, attributes);
  // A directory's times come from two rows, which Writer::amend does not foresee.
  if (found->second.is_directory()) writer_.flush();
  return {};
}

Result<Bytes> Volume::read_link(FileId file) {
  const auto found = inode_of(file);
  PATCHFS_TRY(found);
  if (!S_ISLNK(found->second.mode)) return fail(std::errc::invalid_argument);
  std::optional<Bytes> target = key_.open(found->second.target);
  if (!target) return fail(std::errc::io_error);
  return *std::move(target);
}

Result<std::optional<Xattr>> Volume::find_xattr(FileId file, ByteView name) {
  const File* known = files_.find(file);
  if (known == nullptr) return fail(std::errc::no_such_file_or_directory);
  if (is_past(file)) PATCHFS_TRY(inode_of(file));
  if (name.empty() || name.size() > kMaxNameBytes) return fail(std::errc::result_out_of_range);
  const auto row = files_.tree_of(*known).get(xattr_key(known->inode, xattr_names_.seal(name)));
  return row ? std::optional(decode_stored<Xattr>(*row)) : std::nullopt;
}

Result<Bytes> Volume::get_xattr(FileId file, ByteView name) {
  const auto found = find_xattr(file, name);
  PATCHFS_TRY(found);
  const std::optional<Xattr>& xattr = *found;
  if (!xattr) return fail(std::errc::no_message_available);
  std::optional<Bytes> value = key_.open(xattr->value, xattr->name);
  if (!value) return fail(std::errc::io_error);
  return *std::move(value);
}

Result<std::vector<Bytes>> Volume::list_xattrs(FileId file) {
  const auto found = inode_of(file);
  PATCHFS_TRY(found);
  std::vector<Bytes> names;
  scan_group(files_.tree_of(*found->first), found->first->inode, Kind::xattr, [&](Row row) {
    if (auto name = key_.open_name(decode_stored<Xattr>(row.value).name)) names.push_back(*name);
    return true;
  });
  return names;
}

Result<void> Volume::set_xattr(FileId file, ByteView name, ByteView value, XattrMode mode) {
  const auto old = find_xattr(file, name);
  PATCHFS_TRY(old);
  if (mode == XattrMode::create && *old) return fail(std::errc::file_exists);
  if (mode == XattrMode::replace && !*old) return fail(std::errc::no_message_available);
  if (value.size() > kMaxXattrBytes) return fail(std::errc::argument_list_too_long);
  PATCHFS_TRY(check_changeable(file));
  if (full_) return fail(std::errc::no_space_on_device);
  const Bytes sealed = xattr_names_.seal(name);
  writer_.issue(file, SetXattr{files_.find(file)->inode, sealed, key_.seal(value, sealed)});
  return {};
}

Result<void> Volume::remove_xattr(FileId file, ByteView name) {
  const auto old = find_xattr(file, name);
  PATCHFS_TRY(old);
  if (!*old) return fail(std::errc::no_message_available);
  PATCHFS_TRY(check_changeable(file));
  writer_.issue(file, SetXattr{files_.find(file)->inode, xattr_names_.seal(name)});
  return {};
}

}  // namespace patchfs
