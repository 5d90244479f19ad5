// Requests about the bytes of regular files.
#include <fcntl.h>
#include <unistd.h>

#include <algorithm>

#include "mount/caller.h"
#include "mount/calls.h"

namespace patchfs {
namespace {

// A handle is a number of its own, and this bit if it goes past the page cache.
constexpr std::uint64_t kDirect = 1;

// Whether programs can store in the file through a mapping of this handle.
bool can_map(const fuse_file_info& handle) { return (handle.flags & O_ACCMODE) == O_RDWR; }

// This saves the round trip of a read, and that for the attributes which a read makes the kernel
// forget. It takes the pages' locks, but with no other handle no request can be holding one.
void hand_over(Context& context, const std::optional<Volume::Offer>& offer) {
  if (!offer) return;
  const std::vector<ByteView>& pieces = offer->bytes.views();
  const Bytes joined = pieces.size() == 1 ? Bytes() : offer->bytes.joined();
  const ByteView bytes = pieces.size() == 1 ? pieces.front() : joined;
  // libfuse only reads it.
  fuse_bufvec pages{.count = 1,
                    .buf = {{.size = bytes.size(), .mem = const_cast<char*>(bytes.data())}}};
  fuse_lowlevel_notify_store(context.session, static_cast<fuse_ino_t>(offer->file), 0, &pages,
                             FUSE_BUF_NO_SPLICE);
  context.coherence.note_read(offer->file, 0, offer->bytes);
}

void on_open(Context& context, Request request, fuse_ino_t file, fuse_file_info* handle) {
  constexpr std::array kAccess{R_OK, W_OK, R_OK | W_OK, R_OK | W_OK};
  const int access =
      kAccess.at(handle->flags & O_ACCMODE) | ((handle->flags & O_TRUNC) != 0 ? W_OK : 0);
  if (!request.accepts(Caller(context, request).may(access, FileId{file}))) return;
  const Result<void> opened = open_handle(context, FileId{file}, *handle);
  // Its name may mean another file by now.
  if (!opened && opened.error().code == std::errc::no_such_file_or_directory) {
    return request.refuse(kLookAgain);
  }
  if (!request.accepts(opened)) return;
  const bool hands_over =
      (handle->flags & (O_ACCMODE | O_DIRECT)) == O_RDONLY && !context.coherence.is_withdrawing();
  if (hands_over) hand_over(context, context.volume.offer_opened(FileId{file}));
  fuse_reply_open(request.take(), handle);
  // While the program reads this one.
  if (hands_over) hand_over(context, context.volume.offer_next(FileId{file}));
}

void on_release(Context& context, Request request, fuse_ino_t file, fuse_file_info* handle) {
  request.finish({});
  if (can_map(*handle)) context.coherence.closed(FileId{file});
  context.volume.close(FileId{file}, handle->fh);
}

void on_read(Context& context, Request request, fuse_ino_t file, std::size_t length, off_t offset,
             fuse_file_info* /*handle*/) {
  context.waiters.read({.request = std::move(request),
                        .file = FileId{file},
                        .offset = static_cast<std::uint64_t>(offset),
                        .length = length,
                        .is_direct = context.message.is_direct_read()});
}

// Clears what a write must clear and the kernel has not.
Result<void> drop_privileges(Context& context, FileId file, const fuse_file_info& handle) {
  constexpr ByteView kCapabilities = "security.capability";
  if ((handle.fh & kDirect) != 0 && context.volume.get_xattr(file, kCapabilities)) {
    PATCHFS_TRY(context.volume.remove_xattr(file, kCapabilities));
  }
  if (!context.message.drops_privileges()) return {};
  const Result<Stat> stat = context.volume.stat(file);
  PATCHFS_TRY(stat);
  const std::optional<std::uint32_t> permissions = without_privileges(*stat);
  if (permissions) PATCHFS_TRY(context.volume.set_attributes(file, {.permissions = permissions}));
  return {};
}

// It borrows any handle, whose flags say nothing about it.
Result<void> write_back(Context& context, FileId file, std::uint64_t offset, ByteView pages) {
  for (const Mappings::Store& store : context.coherence.stores_in(file, offset, pages)) {
    PATCHFS_TRY(context.volume.write(file, store.offset, store.bytes));
    context.coherence.note_written(file, store.offset, store.bytes);
  }
  return {};
}

void on_write(Context& context, Request request, fuse_ino_t id, const char* data,
              std::size_t length, off_t offset, fuse_file_info* handle) {
  const FileId file{id};
  const ByteView bytes(data, length);
  if (context.message.is_writeback()) {
    if (request.accepts(write_back(context, file, offset, bytes)))
      fuse_reply_write(request.take(), length);
    return;
  }
  const bool is_append = (handle->flags & O_APPEND) != 0;
  const bool is_direct = context.message.is_direct_write();
  // For other handles, O_DIRECT or not, the kernel drops the pages and sends the fsync itself.
  const bool is_left_to_us = (handle->fh & kDirect) != 0;
  const std::uint64_t former_size = is_direct ? context.volume.stat(file).value_or(Stat{}).size : 0;
  const std::uint64_t end = (is_append ? former_size : offset) + length;

  if (!request.accepts(drop_privileges(context, file, *handle))) return;
  if (!request.accepts(is_append ? context.volume.append(file, bytes)
                                 : context.volume.write(file, offset, bytes))) {
    return;
  }

  const bool must_sync = is_left_to_us && (handle->flags & O_DSYNC) != 0;
  auto finish = [&waiters = context.waiters, write = std::move(request), length,
                 must_sync]() mutable {
    if (must_sync) return waiters.sync(std::move(write), length);
    fuse_reply_write(write.take(), length);
  };

  if (is_left_to_us || (is_direct && end > former_size)) {
    return context.coherence.settle({.file = file,
                                     .former_size = former_size,
                                     .offset = static_cast<std::uint64_t>(offset),
                                     .end = end,
                                     .last_byte = bytes.back()},
                                    std::move(finish));
  }
  if (!is_direct) context.coherence.note_written(file, offset, bytes);
  // O_APPEND came by fcntl, and the kernel has cached the bytes where it thought the end was.
  if (is_append) context.coherence.drop_pages(file);
  finish();
}

void on_fsync(Context& context, Request request, fuse_ino_t /*file*/, int /*data_only*/,
              fuse_file_info* /*handle*/) {
  context.waiters.sync(std::move(request));
}

// Nothing can be reserved in a store that never overwrites, so this only checks for room.
Result<void> allocate(Context& context, FileId file, int mode, std::uint64_t offset,
                      std::uint64_t length) {
  if ((mode & ~(FALLOC_FL_KEEP_SIZE | FALLOC_FL_PUNCH_HOLE | FALLOC_FL_ZERO_RANGE)) != 0) {
    return fail(std::errc::operation_not_supported);
  }
  const Result<Stat> stat = context.volume.stat(file);
  PATCHFS_TRY(stat);
  const std::uint64_t end = offset + length;
  const std::uint64_t unfilled_bytes = std::max(end, stat->size) - stat->filled_bytes;
  const std::uint64_t needed_bytes =
      (mode & FALLOC_FL_PUNCH_HOLE) != 0 ? 0 : std::min(length, unfilled_bytes);
  if (needed_bytes > context.node.queue().room_in_quota()) return fail(kOverQuota);
  if (needed_bytes > context.node.space().free_bytes) return fail(std::errc::no_space_on_device);
  if ((mode & (FALLOC_FL_PUNCH_HOLE | FALLOC_FL_ZERO_RANGE)) != 0 && offset < stat->size) {
    PATCHFS_TRY(context.volume.punch_hole(file, offset, std::min(end, stat->size) - offset));
  }
  if ((mode & FALLOC_FL_KEEP_SIZE) != 0 || end <= stat->size) return {};
  return context.volume.truncate(file, end);
}

void on_fallocate(Context& context, Request request, fuse_ino_t file, int mode, off_t offset,
                  off_t length, fuse_file_info* /*handle*/) {
  request.finish(allocate(context, FileId{file}, mode, offset, length));
}

// The kernel handles every other `whence`.
void on_lseek(Context& context, Request request, fuse_ino_t file, off_t offset, int whence,
              fuse_file_info* /*handle*/) {
  const Result<std::uint64_t> found = whence == SEEK_DATA
                                          ? context.volume.next_data(FileId{file}, offset)
                                          : context.volume.next_hole(FileId{file}, offset);
  if (request.accepts(found)) fuse_reply_lseek(request.take(), static_cast<off_t>(*found));
}

void on_copy(Context& context, Request request, fuse_ino_t from, off_t from_offset,
             fuse_file_info* /*from_handle*/, fuse_ino_t to, off_t to_offset,
             fuse_file_info* /*to_handle*/, std::size_t length, int /*flags*/) {
  const Result<std::uint64_t> copied =
      context.volume.copy_range(FileId{from}, from_offset, FileId{to}, to_offset, length);
  if (request.accepts(copied)) fuse_reply_write(request.take(), *copied);
}

}  // namespace

Result<void> open_handle(Context& context, FileId file, fuse_file_info& handle) {
  if (is_past(file) && (handle.flags & O_ACCMODE) != O_RDONLY)
    return fail(std::errc::read_only_file_system);
  PATCHFS_TRY(context.volume.open(file));
  // The cache would split an append at a page's edge.
  const bool appends = (handle.flags & O_APPEND) != 0 && (handle.flags & O_ACCMODE) != O_RDONLY;
  handle.fh = 2 * ++context.handles + (appends ? kDirect : 0);
  handle.direct_io = appends;
  handle.keep_cache = !can_map(handle) || context.coherence.may_keep_pages(file);
  if (can_map(handle)) context.coherence.opened(file);
  // The flush at close is what sends the pages that a mapping has changed. It also ends a process's
  // range locks, but costs a round trip.
  handle.noflush = !can_map(handle) && !context.volume.locks().are_ranges_used();
  return {};
}

void add_data_calls(fuse_lowlevel_ops& operations) {
  operations.open = Callback<on_open>::call;
  operations.release = Callback<on_release>::call;
  operations.read = Callback<on_read>::call;
  operations.write = Callback<on_write>::call;
  operations.fsync = Callback<on_fsync>::call;
  operations.fsyncdir = Callback<on_fsync>::call;
  operations.fallocate = Callback<on_fallocate>::call;
  operations.lseek = Callback<on_lseek>::call;
  operations.copy_file_range = Callback<on_copy>::call;
}

}  // namespace patchfs
