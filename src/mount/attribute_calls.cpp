// Requests about attributes, xattrs, symlink targets and free space.
#include <sys/statvfs.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "mount/caller.h"
#include "mount/calls.h"

namespace patchfs {
namespace {

constexpr std::uint64_t kSectorBytes = 512;
constexpr std::uint64_t kBlockBytes = 4 * kKiB;
// Programs size their buffers by this, and each write is a round trip.
constexpr blksize_t kPreferredBytes = 128 * kKiB;

timespec to_timespec(Time time) { return {time.seconds, time.nanoseconds}; }
Time to_time(timespec time) { return {time.tv_sec, static_cast<std::uint32_t>(time.tv_nsec)}; }

void on_getattr(Context& context, Request request, fuse_ino_t id, fuse_file_info* /*handle*/) {
  const FileId file{id};
  const Result<Stat> stat =
      file == SideDoor::kDirectory ? SideDoor::directory_stat() : context.volume.stat(file);
  if (!request.accepts(stat)) return;
  const struct stat posix = to_posix(*stat, context.ids);
  fuse_reply_attr(request.take(), &posix, context.coherence.lease_attributes(file, *stat));
}

Result<Stat> change(Context& context, const Caller& caller, FileId file, const struct stat& wanted,
                    int fields) {
  const auto has = [&](int field) { return (fields & field) != 0; };
  NewAttributes changes;
  if (context.message.drops_privileges()) {
    const Result<Stat> before = context.volume.stat(file);
    PATCHFS_TRY(before);
    changes.permissions = without_privileges(*before);
  }
  if (has(FUSE_SET_ATTR_MODE)) changes.permissions = wanted.st_mode & ALLPERMS;
  if (has(FUSE_SET_ATTR_UID)) changes.uid = context.ids.users.to_volume(wanted.st_uid);
  if (has(FUSE_SET_ATTR_GID)) changes.gid = context.ids.groups.to_volume(wanted.st_gid);
  if (has(FUSE_SET_ATTR_UID) != changes.uid.has_value() ||
      has(FUSE_SET_ATTR_GID) != changes.gid.has_value())
    return fail(std::errc::invalid_argument);
  if (has(FUSE_SET_ATTR_ATIME)) changes.atime = to_time(wanted.st_atim);
  if (has(FUSE_SET_ATTR_MTIME)) changes.mtime = to_time(wanted.st_mtim);
  if (has(FUSE_SET_ATTR_ATIME_NOW | FUSE_SET_ATTR_MTIME_NOW)) {
    const Time now = context.clock.wall();
    if (has(FUSE_SET_ATTR_ATIME_NOW)) changes.atime = now;
    if (has(FUSE_SET_ATTR_MTIME_NOW)) changes.mtime = now;
  }

  if (has(FUSE_SET_ATTR_SIZE)) {
    // Privileges go before the bytes change, at every site. A truncate sets the times itself.
    if (changes.permissions) PATCHFS_TRY(context.volume.set_attributes(file, changes));
    PATCHFS_TRY(context.volume.truncate(file, wanted.st_size));
  } else {
    const bool only_touches = has(FUSE_SET_ATTR_MTIME_NOW) &&
                              !has(FUSE_SET_ATTR_MODE | FUSE_SET_ATTR_UID | FUSE_SET_ATTR_GID);
    PATCHFS_TRY(caller.may_set(file, changes, only_touches));
    PATCHFS_TRY(context.volume.set_attributes(file, changes));
  }
  return context.volume.stat(file);
}

void on_setattr(Context& context, Request request, fuse_ino_t file, struct stat* wanted, int fields,
                fuse_file_info* handle) {
  const Caller caller(context, request);
  if ((fields & FUSE_SET_ATTR_SIZE) != 0 && handle == nullptr &&
      !request.accepts(caller.may(W_OK, FileId{file})))
    return;
  const Result<Stat> stat = change(context, caller, FileId{file}, *wanted, fields);
  if (!request.accepts(stat)) return;
  const struct stat posix = to_posix(*stat, context.ids);
  context.coherence.lease_attributes(FileId{file}, *stat);
  // No lease all the same: the kernel takes in this answer even if a notice has overtaken it.
  fuse_reply_attr(request.take(), &posix, 0);
}

void on_readlink(Context& context, Request request, fuse_ino_t file) {
  const Result<Bytes> target = context.volume.read_link(FileId{file});
  if (request.accepts(target)) request.answer(*target);
}

// The system namespace holds ACLs, which nothing here would enforce.
Result<void> check_namespace(ByteView name) {
  if (name.starts_with("user.") || name.starts_with("security.") || name.starts_with("trusted.")) {
    return {};
  }
  return fail(std::errc::operation_not_supported);
}

Result<void> check_change(const Caller& caller, FileId file, ByteView name) {
  PATCHFS_TRY(check_namespace(name));
  return name.starts_with("user.") ? caller.may(W_OK, file) : caller.is_privileged();
}

void answer_sized(Request& request, ByteView bytes, std::size_t room) {
  if (room == 0) {
    fuse_reply_xattr(request.take(), bytes.size());
  } else if (bytes.size() > room) {
    request.refuse(std::errc::result_out_of_range);
  } else {
    request.answer(bytes);
  }
}

void on_getxattr(Context& context, Request request, fuse_ino_t file, const char* name,
                 std::size_t room) {
  if (!request.accepts(check_namespace(name))) return;
  if (ByteView(name).starts_with("user.") &&
      !request.accepts(Caller(context, request).may(R_OK, FileId{file})))
    return;
  const Result<Bytes> value = context.volume.get_xattr(FileId{file}, name);
  if (request.accepts(value)) answer_sized(request, *value, room);
}

void on_listxattr(Context& context, Request request, fuse_ino_t file, std::size_t room) {
  const Result<std::vector<Bytes>> names = context.volume.list_xattrs(FileId{file});
  if (!request.accepts(names)) return;
  Bytes list;
  for (const Bytes& name : *names) {
    if (name.starts_with("trusted.") && request.caller().uid != 0) continue;
    list.append(name).push_back('\0');
  }
  answer_sized(request, list, room);
}

void on_setxattr(Context& context, Request request, fuse_ino_t file, const char* name,
                 const char* value, std::size_t length, int flags) {
  if (!request.accepts(check_change(Caller(context, request), FileId{file}, name))) return;
  XattrMode mode{};
  switch (flags) {
    case 0: mode = XattrMode::any; break;
    case XATTR_CREATE: mode = XattrMode::create; break;
    case XATTR_REPLACE: mode = XattrMode::replace; break;
    default: return request.refuse(std::errc::invalid_argument);
  }
  request.finish(context.volume.set_xattr(FileId{file}, name, ByteView(value, length), mode));
}

void on_removexattr(Context& context, Request request, fuse_ino_t file, const char* name) {
  if (!request.accepts(check_change(Caller(context, request), FileId{file}, name))) return;
  request.finish(context.volume.remove_xattr(FileId{file}, name));
}

void on_statfs(Context& context, Request request, fuse_ino_t /*file*/) {
  context.volume.flush();
  const Segments::Space space = context.node.space();
  struct statvfs usage{};
  usage.f_bsize = usage.f_frsize = kBlockBytes;
  usage.f_blocks = space.total_bytes / kBlockBytes;
  usage.f_bfree = usage.f_bavail = space.free_bytes / kBlockBytes;
  if (const std::uint64_t quota = context.node.queue().settings().quota_bytes.value_or(0)) {
    usage.f_blocks = quota / kBlockBytes;
    usage.f_bfree = context.node.queue().room_in_quota() / kBlockBytes;
    usage.f_bavail = std::min(usage.f_bavail, usage.f_bfree);
  }
  usage.f_namemax = kMaxNameBytes;
  fuse_reply_statfs(request.take(), &usage);
}

}  // namespace

struct stat to_posix(const Stat& stat, const LocalIds& ids) {
  struct stat posix{};
  posix.st_ino = stat.number;
  posix.st_mode = stat.mode;
  posix.st_nlink = stat.links;
  posix.st_uid = ids.users.to_local(stat.uid);
  posix.st_gid = ids.groups.to_local(stat.gid);
  posix.st_rdev = stat.device;
  posix.st_size = static_cast<off_t>(stat.size);
  posix.st_blksize = kPreferredBytes;
  posix.st_blocks = static_cast<blkcnt_t>((stat.filled_bytes + kSectorBytes - 1) / kSectorBytes);
  posix.st_atim = to_timespec(stat.atime);
  posix.st_mtim = to_timespec(stat.mtime);
  posix.st_ctim = to_timespec(stat.ctime);
  return posix;
}

std::optional<std::uint32_t> without_privileges(const Stat& stat) {
  // Setgid grants nothing unless the group may execute.
  const std::uint32_t privileges = S_ISUID | ((stat.mode & S_IXGRP) != 0 ? S_ISGID : 0);
  if (S_ISDIR(stat.mode) || (stat.mode & privileges) == 0) return std::nullopt;
  return stat.mode & ALLPERMS & ~privileges;
}

void add_attribute_calls(fuse_lowlevel_ops& operations) {
  operations.getattr = Callback<on_getattr>::call;
  operations.setattr = Callback<on_setattr>::call;
  operations.readlink = Callback<on_readlink>::call;
  operations.getxattr = Callback<on_getxattr>::call;
  operations.listxattr = Callback<on_listxattr>::call;
  operations.setxattr = Callback<on_setxattr>::call;
  operations.removexattr = Callback<on_removexattr>::call;
  operations.statfs = Callback<on_statfs>::call;
}

}  // namespace patchfs
