#include "mount/handshake.h"

#include <linux/fuse.h>
#include <sys/uio.h>
#include <unistd.h>

#include "mount/calls.h"

namespace patchfs {
namespace {

// Read-ahead that waits for a peer takes up these, and must leave some for other files.
constexpr unsigned kMaxBackgroundRequests = 1024;

ssize_t write_answer(int device, iovec* parts, int count, void* userdata) {
  Message& handling = static_cast<Context*>(userdata)->message;
  if (!handling.bytes().empty() && handling.is_handshake() && count == 2) {
    offer_to_drop_privileges(parts[1].iov_base);
  }
  static_cast<Context*>(userdata)->timer.end(
      static_cast<fuse_out_header*>(parts[0].iov_base)->unique);
  return writev(device, parts, count);
}

ssize_t read_request(int device, void* buffer, std::size_t room, void* /*userdata*/) {
  return read(device, buffer, room);
}

}  // namespace

void on_handshake(void* /*userdata*/, fuse_conn_info* connection) {
  // With AUTO_INVAL_DATA each read checks the attributes first, which Coherence relies on.
  // Not WRITEBACK_CACHE: the kernel would ignore our sizes and times.
  // Not ATOMIC_O_TRUNC: it would truncate before the kernel's last checks, and outside its locks.
  // Not ASYNC_DIO: a process could not be killed while its O_DIRECT read waits for a peer.
  connection->want =
      connection->capable & (FUSE_CAP_ASYNC_READ | FUSE_CAP_AUTO_INVAL_DATA |
                             FUSE_CAP_CACHE_SYMLINKS | FUSE_CAP_PARALLEL_DIROPS |
                             FUSE_CAP_READDIRPLUS | FUSE_CAP_POSIX_LOCKS | FUSE_CAP_FLOCK_LOCKS);
  connection->max_write = kMaxWriteBytes;
  connection->max_background = kMaxBackgroundRequests;
  connection->time_gran = 1;
}

fuse_custom_io device_io() { return {.writev = write_answer, .read = read_request}; }

}  // namespace patchfs
