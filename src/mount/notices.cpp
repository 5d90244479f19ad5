#include "mount/notices.h"

#include <fcntl.h>
#include <linux/fuse.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstring>
#include <tuple>

#include "core/descriptor.h"
#include "mount/side_door.h"

namespace patchfs {
namespace {

// The kernel's notices are numbered from 1.
constexpr std::int32_t kWriteBack = 0;
constexpr std::int32_t kFindSideDoor = -1;
constexpr std::int32_t kRefreshFile = -2;

// Local writes may follow each other for ever.
constexpr int kMaxRefreshes = 100;

struct Refresh {
  FileId file{};
  std::uint64_t size = 0;
};

template <class T>
void append(Bytes& out, const T& value) {
  out.append(reinterpret_cast<const char*>(&value), sizeof value);
}

void begin_notice(Bytes& out, std::int32_t code, std::size_t body_bytes) {
  const auto length = static_cast<std::uint32_t>(sizeof(fuse_out_header) + body_bytes);
  append(out, fuse_out_header{.len = length, .error = code});
}

Descriptor reach(const char* mount_point, ByteView name) {
  const std::string path = fmt::format("{}/{}/{}", mount_point, SideDoor::directory_name(), name);
  return Descriptor(open(path.c_str(), O_PATH | O_CLOEXEC));
}

std::optional<std::uint64_t> size_of(const Descriptor& file, int sync) {
  struct statx found{};
  if (statx(file.get(), "", AT_EMPTY_PATH | sync, STATX_SIZE, &found) != 0) return std::nullopt;
  return found.stx_size;
}

// The lookup brings the size, but the kernel ignores it if a local write has ended meanwhile.
void refresh(const char* mount_point, const Refresh& wanted) {
  const Descriptor file = reach(mount_point, SideDoor::name_of(wanted.file));
  if (!file) return;
  std::optional<std::uint64_t> size = wanted.size;
  for (int i = 0; i < kMaxRefreshes && size && size_of(file, AT_STATX_DONT_SYNC) != size; ++i) {
    size = size_of(file, AT_STATX_FORCE_SYNC);
  }
}

}  // namespace

void Notices::drop_name(FileId directory, ByteView name) {
  const fuse_notify_inval_entry_out notice{.parent = static_cast<std::uint64_t>(directory),
                                           .namelen = static_cast<std::uint32_t>(name.size())};
  begin_notice(bytes_, FUSE_NOTIFY_INVAL_ENTRY, sizeof notice + name.size() + 1);
  append(bytes_, notice);
  bytes_.append(name).push_back('\0');
}

Notices& Notices::drop_file(FileId file) {
  drop_range(file, 0, 0);  // To the kernel, no length is all.
  return *this;
}

void Notices::drop_range(FileId file, std::uint64_t begin, std::uint64_t end) {
  const fuse_notify_inval_inode_out notice{.ino = static_cast<std::uint64_t>(file),
                                           .off = static_cast<std::int64_t>(begin),
                                           .len = static_cast<std::int64_t>(end - begin)};
  begin_notice(bytes_, FUSE_NOTIFY_INVAL_INODE, sizeof notice);
  append(bytes_, notice);
}

// Storing nothing would raise nothing.
void Notices::raise_size(FileId file, std::uint64_t size, char last_byte) {
  const fuse_notify_store_out notice{
      .nodeid = static_cast<std::uint64_t>(file), .offset = size - 1, .size = 1};
  begin_notice(bytes_, FUSE_NOTIFY_STORE, sizeof notice + 1);
  append(bytes_, notice);
  bytes_.push_back(last_byte);
}

void Notices::find_side_door() { begin_notice(bytes_, kFindSideDoor, 0); }

void Notices::refresh_file(FileId file, std::uint64_t size) {
  begin_notice(bytes_, kRefreshFile, sizeof(Refresh));
  append(bytes_, Refresh{file, size});
}

void Notices::write_back() { begin_notice(bytes_, kWriteBack, 0); }

void Notices::deliver(ByteView batch, int device, const char* mount_point) {
  while (!batch.empty()) {
    fuse_out_header header{};
    std::memcpy(&header, batch.data(), sizeof header);
    if (header.error == kWriteBack) {
      const Descriptor root(open(mount_point, O_RDONLY | O_DIRECTORY | O_CLOEXEC));
      if (root) syncfs(root.get());
    } else if (header.error == kFindSideDoor) {
      reach(mount_point, "");
    } else if (header.error == kRefreshFile) {
      Refresh wanted;
      std::memcpy(&wanted, batch.data() + sizeof header, sizeof wanted);
      refresh(mount_point, wanted);
    } else {
      // A failure says that the kernel holds no such thing.
      std::ignore = write(device, batch.data(), header.len);
    }
    batch.remove_prefix(header.len);
  }
}

}  // namespace patchfs
