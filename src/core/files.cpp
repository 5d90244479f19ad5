#include "core/files.h"

#include <fcntl.h>

#include "core/descriptor.h"
#include "core/units.h"

namespace patchfs {

std::string printable_path(const std::filesystem::path& path) { return printable(path.native()); }

bool is_present(const std::filesystem::path& path) { return access(path.c_str(), F_OK) == 0; }

Result<Bytes> read_small_file(const std::filesystem::path& path) {
  constexpr std::size_t kMaxBytes = 64 * kKiB;
  const std::string doing = "cannot read " + printable_path(path);
  const Descriptor file(open(path.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC));
  if (!file) return fail_errno(doing);
  Bytes bytes(kMaxBytes + 1, '\0');
  const ssize_t length = read(file.get(), bytes.data(), bytes.size());
  if (length < 0) return fail_errno(doing);
  bytes.resize(length);
  if (bytes.size() <= kMaxBytes) return bytes;
  return fail(std::errc::file_too_large, "{}: it is over {}", doing, format_size(kMaxBytes));
}

Result<void> write_new_file(const std::filesystem::path& path, ByteView bytes) {
  const std::string doing = "cannot write " + printable_path(path);
  const Descriptor file(open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
  if (!file) return fail_errno(doing);
  while (!bytes.empty()) {
    const ssize_t written = write(file.get(), bytes.data(), bytes.size());
    if (written < 0) return fail_errno(doing);
    bytes.remove_prefix(written);
  }
  if (fsync(file.get()) != 0) return fail_errno(doing);
  return sync_directory(path.parent_path());
}

Result<void> replace_file(const std::filesystem::path& path, ByteView bytes) {
  const std::filesystem::path draft = path.native() + ".new";
  unlink(draft.c_str());
  PATCHFS_TRY(write_new_file(draft, bytes));
  if (rename(draft.c_str(), path.c_str()) != 0)
    return fail_errno("cannot replace " + printable_path(path));
  return sync_directory(path.parent_path());
}

Result<void> remove_file(const std::filesystem::path& path) {
  if (unlink(path.c_str()) != 0) return fail_errno("cannot remove " + printable_path(path));
  return sync_directory(path.parent_path());
}

Result<void> sync_directory(const std::filesystem::path& path) {
  const Descriptor directory(open(path.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (directory && fsync(directory.get()) == 0) return {};
  return fail_errno("cannot sync " + printable_path(path));
}

}  // namespace patchfs
