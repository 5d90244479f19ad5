// Requests about locks.
#include <sys/file.h>

#include "mount/calls.h"

namespace patchfs {
namespace {

Lock range_lock(const fuse_file_info& handle, const struct flock& range) {
  using enum Lock::Type;
  return {.family = Lock::Family::range,
          .type = range.l_type == F_UNLCK   ? none
                  : range.l_type == F_RDLCK ? shared
                                            : exclusive,
          .owner = handle.lock_owner,
          .handle = handle.fh,
          .pid = static_cast<std::uint32_t>(range.l_pid),
          .first = static_cast<std::uint64_t>(range.l_start),
          .last = static_cast<std::uint64_t>(range.l_len == 0 ? INT64_MAX
                                                              : range.l_start + (range.l_len - 1))};
}

void on_test(Context& context, Request request, fuse_ino_t file, fuse_file_info* handle,
             struct flock* range) {
  context.locks.request(std::move(request), FileId{file}, range_lock(*handle, *range),
                        Locks::Manner::test);
}

void on_set(Context& context, Request request, fuse_ino_t file, fuse_file_info* handle,
            struct flock* range, int waits) {
  context.locks.request(std::move(request), FileId{file}, range_lock(*handle, *range),
                        waits != 0 ? Locks::Manner::wait : Locks::Manner::attempt);
}

void on_flock(Context& context, Request request, fuse_ino_t file, fuse_file_info* handle,
              int operation) {
  using enum Lock::Type;
  const Lock lock{.family = Lock::Family::flock,
                  .type = (operation & LOCK_UN) != 0   ? none
                          : (operation & LOCK_SH) != 0 ? shared
                                                       : exclusive,
                  .owner = handle->lock_owner,
                  .handle = handle->fh,
                  .pid = static_cast<std::uint32_t>(request.caller().pid)};
  context.locks.request(std::move(request), FileId{file}, lock,
                        (operation & LOCK_NB) != 0 ? Locks::Manner::attempt : Locks::Manner::wait);
}

void on_flush(Context& context, Request request, fuse_ino_t file, fuse_file_info* handle) {
  context.volume.locks().close_descriptor(FileId{file}, handle->lock_owner);
  request.finish({});
}

}  // namespace

void add_lock_calls(fuse_lowlevel_ops& operations) {
  operations.getlk = Callback<on_test>::call;
  operations.setlk = Callback<on_set>::call;
  operations.flock = Callback<on_flock>::call;
  operations.flush = Callback<on_flush>::call;
}

}  // namespace patchfs
