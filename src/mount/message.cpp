#include "mount/message.h"

#include <linux/fuse.h>
#include <unistd.h>

#include <cstring>
#include <tuple>

namespace patchfs {
namespace {

template <class T>
T part(ByteView bytes, std::size_t offset) {
  PATCHFS_ASSERT(bytes.size() >= offset + sizeof(T));
  T value{};
  std::memcpy(&value, bytes.data() + offset, sizeof(T));
  return value;
}

template <class T>
T body(ByteView bytes) {
  return part<T>(bytes, sizeof(fuse_in_header));
}

}  // namespace

std::uint32_t Message::opcode() const { return part<fuse_in_header>(bytes_, 0).opcode; }

bool Message::is_write_with(std::uint32_t flag) const {
  return opcode() == FUSE_WRITE && (body<fuse_write_in>(bytes_).write_flags & flag) != 0;
}

pid_t Message::thread() const { return static_cast<pid_t>(part<fuse_in_header>(bytes_, 0).pid); }

std::uint64_t Message::id() const { return part<fuse_in_header>(bytes_, 0).unique; }

FileId Message::file() const { return FileId{part<fuse_in_header>(bytes_, 0).nodeid}; }

std::string_view Message::call() const {
  switch (opcode()) {
    case FUSE_LOOKUP: return "lookup";
    case FUSE_READDIRPLUS: return "list";
    case FUSE_OPEN: return "open";
    case FUSE_READ: return "read";
    case FUSE_WRITE: return "write";
    case FUSE_FSYNC:
    case FUSE_FSYNCDIR: return "fsync";
    case FUSE_GETLK:
    case FUSE_SETLK:
    case FUSE_SETLKW: return "lock";
    default: return changes_volume() ? "change" : "other";
  }
}

bool Message::is_handshake() const { return opcode() == FUSE_INIT; }

bool Message::changes_volume() const {
  switch (opcode()) {
    case FUSE_COPY_FILE_RANGE:
    case FUSE_CREATE:
    case FUSE_FALLOCATE:
    case FUSE_LINK:
    case FUSE_MKDIR:
    case FUSE_MKNOD:
    case FUSE_REMOVEXATTR:
    case FUSE_RENAME:
    case FUSE_RENAME2:
    case FUSE_RMDIR:
    case FUSE_SETATTR:
    case FUSE_SETXATTR:
    case FUSE_SYMLINK:
    case FUSE_UNLINK:
    case FUSE_WRITE: return true;
    default: return false;
  }
}

bool Message::adds_data() const {
  return opcode() == FUSE_WRITE || opcode() == FUSE_COPY_FILE_RANGE;
}

bool Message::is_read() const { return opcode() == FUSE_READ; }

bool Message::is_getattr() const { return opcode() == FUSE_GETATTR; }

bool Message::is_fsync() const { return opcode() == FUSE_FSYNC || opcode() == FUSE_FSYNCDIR; }

bool Message::is_writeback() const { return is_write_with(FUSE_WRITE_CACHE); }

bool Message::moves_pages() const {
  const std::uint32_t code = opcode();
  return code == FUSE_READ || code == FUSE_WRITE || code == FUSE_READLINK;
}

bool Message::is_housekeeping() const {
  switch (opcode()) {
    case FUSE_BATCH_FORGET:
    case FUSE_DESTROY:
    case FUSE_FORGET:
    case FUSE_INIT:
    case FUSE_INTERRUPT:
    case FUSE_RELEASE:
    case FUSE_RELEASEDIR: return true;
    default: return false;
  }
}

// Only these two name an owner of locks.
bool Message::is_direct_read() const {
  return is_read() && (body<fuse_read_in>(bytes_).read_flags & FUSE_READ_LOCKOWNER) != 0;
}

bool Message::is_direct_write() const { return is_write_with(FUSE_WRITE_LOCKOWNER); }

bool Message::drops_privileges() const {
  if (opcode() != FUSE_SETATTR) return is_write_with(FUSE_WRITE_KILL_SUIDGID);
  // The kernel sets nothing at all when it has left that to us: before an unprivileged fallocate or
  // copy_file_range, and for chown(-1, -1).
  const std::uint32_t valid = body<fuse_setattr_in>(bytes_).valid & ~FATTR_FH;
  return valid == 0 || (valid & FATTR_KILL_SUIDGID) != 0;
}

void Message::refuse(int device, std::errc code) const {
  const fuse_out_header answer{
      .len = sizeof(fuse_out_header), .error = -static_cast<int>(code), .unique = id()};
  // This fails only if no one waits for the answer.
  std::ignore = write(device, &answer, sizeof answer);
}

void offer_to_drop_privileges(void* answer) {
  static_cast<fuse_init_out*>(answer)->flags |= FUSE_HANDLE_KILLPRIV_V2;
}

}  // namespace patchfs
