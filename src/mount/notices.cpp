#include "mount/notices.h"

#include <fcntl.h>
#include <linux/fuse.h>

#include <cstring>
#include <tuple>

#include "core/descriptor.h"

namespace patchfs {
namespace {

// The kernel's notices are numbered from 1.
constexpr std::int32_t kWriteBack = 0;

template <class T>
void append(Bytes& out, const T& value) {
  out.append(reinterpret_cast<const char*>(&value), sizeof value);
}

void begin_notice(Bytes& out, std::int32_t code, std::size_t body_bytes) {
  const auto length = static_cast<std::uint32_t>(sizeof(fuse_out_header) + body_bytes);
  append(out, fuse_out_header{.len = length, .error = code});
}

}  // namespace

void Notices::drop_name(FileId directory, ByteView name) {
  const fuse_notify_inval_entry_out notice{.parent = static_cast<std::uint64_t>(directory),
                                           .namelen = static_cast<std::uint32_t>(name.size())};
  begin_notice(bytes_, FUSE_NOTIFY_INVAL_ENTRY, sizeof notice + name.size() + 1);
  append(bytes_, notice);
  bytes_.append(name).push_back('\0');
}

void Notices::drop_file(FileId file) {
  const fuse_notify_inval_inode_out notice{.ino = static_cast<std::uint64_t>(file)};
  begin_notice(bytes_, FUSE_NOTIFY_INVAL_INODE, sizeof notice);
  append(bytes_, notice);
}

void Notices::write_back() { begin_notice(bytes_, kWriteBack, 0); }

void Notices::deliver(ByteView batch, int device, const char* mount_point) {
  while (!batch.empty()) {
    fuse_out_header header{};
    std::memcpy(&header, batch.data(), sizeof header);
    if (header.error == kWriteBack) {
      const Descriptor root(open(mount_point, O_RDONLY | O_DIRECTORY | O_CLOEXEC));
      if (root) syncfs(root.get());
    } else {
      // A failure says that the kernel holds no such thing.
      std::ignore = write(device, batch.data(), header.len);
    }
    batch.remove_prefix(header.len);
  }
}

}  // namespace patchfs
