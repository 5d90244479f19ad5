#include "chunks/disk_segments.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#include <algorithm>
#include <cerrno>
#include <charconv>

namespace patchfs {
namespace {

constexpr std::size_t kWindowBytes = 256 * kKiB;

}  // namespace

std::string DiskSegments::name_of(SegmentId segment) {
  return fmt::format("{:016x}", static_cast<std::uint64_t>(segment));
}

Result<std::unique_ptr<DiskSegments>> DiskSegments::open(const std::filesystem::path& path) {
  constexpr int kFlags = O_RDONLY | O_DIRECTORY | O_CLOEXEC;
  if (mkdir(path.c_str(), 0700) != 0 && errno != EEXIST) {
    return fail_errno("cannot create " + path.string());
  }
  Descriptor directory(::open(path.c_str(), kFlags));
  if (!directory) return fail_errno("cannot open " + path.string());
  const Descriptor parent(openat(directory.get(), "..", kFlags));
  if (!parent || fsync(parent.get()) != 0) {
    return fail_errno("cannot sync the directory above " + path.string());
  }
  return std::unique_ptr<DiskSegments>(new DiskSegments(path, std::move(directory)));
}

Result<void> DiskSegments::append(SegmentId segment, ByteView bytes) {
  Result<Descriptor> file = take_for_writing(segment);
  PATCHFS_TRY(file);
  while (!bytes.empty()) {
    const ssize_t written = write(file->get(), bytes.data(), bytes.size());
    if (written < 0 && errno == EINTR) continue;
    if (written < 0) return cannot("write", segment);
    bytes.remove_prefix(written);
  }
  // The disk gets going while the next chunks are sealed. A failure shows at the sync.
  sync_file_range(file->get(), 0, 0, SYNC_FILE_RANGE_WRITE);
  unsynced_.emplace(segment, *std::move(file));
  return {};
}

Result<void> DiskSegments::sync(SegmentId segment) {
  const Result<Descriptor> file = take_for_writing(segment);
  PATCHFS_TRY(file);
  if (fdatasync(file->get()) != 0) return cannot("sync", segment);
  if (!directory_synced_ && fsync(directory_.get()) != 0) return cannot("sync", segment);
  directory_synced_ = true;
  return {};
}

Result<void> DiskSegments::remove(SegmentId segment) {
  unsynced_.erase(segment);
  if (unlinkat(directory_.get(), name_of(segment).c_str(), 0) != 0 && errno != ENOENT) {
    return cannot("remove", segment);
  }
  return {};
}

Result<Bytes> DiskSegments::read(SegmentId segment, std::uint64_t offset, std::size_t length) {
  const Descriptor file(openat(directory_.get(), name_of(segment).c_str(), O_RDONLY | O_CLOEXEC));
  if (!file) return cannot("open", segment);
  // Small files lie in the order of their making, and a walk meets them in another.
  if (length < kWindowBytes / 16) {
    posix_fadvise(file.get(), static_cast<off_t>(offset / kWindowBytes * kWindowBytes),
                  kWindowBytes, POSIX_FADV_WILLNEED);
  } else {
    posix_fadvise(file.get(), 0, 0, POSIX_FADV_SEQUENTIAL);  // Doubles any read-ahead.
  }
  Bytes bytes(length, '\0');
  for (std::size_t done = 0; done < length;) {
    const ssize_t got =
        pread(file.get(), bytes.data() + done, length - done, static_cast<off_t>(offset + done));
    if (got < 0 && errno == EINTR) continue;
    if (got < 0) return cannot("read", segment);
    if (got == 0) {
      return fail(std::errc::no_such_file_or_directory, "{} ends too early",
                  (path_ / name_of(segment)).string());
    }
    done += got;
  }
  return bytes;
}

Result<std::uint64_t> DiskSegments::size(SegmentId segment) {
  struct stat status{};
  if (fstatat(directory_.get(), name_of(segment).c_str(), &status, 0) != 0) {
    return cannot("find", segment);
  }
  return static_cast<std::uint64_t>(status.st_size);
}

Result<std::vector<SegmentId>> DiskSegments::list() {
  std::vector<SegmentId> segments;
  std::error_code error;
  for (std::filesystem::directory_iterator entry(path_, error), end; !error && entry != end;
       entry.increment(error)) {
    const std::string name = entry->path().filename();
    std::uint64_t number = 0;
    std::from_chars(name.data(), name.data() + name.size(), number, 16);
    if (name == name_of(SegmentId{number})) segments.push_back(SegmentId{number});
  }
  if (error) {
    return fail(static_cast<std::errc>(error.value()), "cannot list {}: {}", path_.string(),
                error.message());
  }
  std::ranges::sort(segments);
  return segments;
}

Segments::Space DiskSegments::space() {
  struct statvfs status{};
  if (fstatvfs(directory_.get(), &status) != 0) return {};  // Such a disk takes no new data.
  return {status.f_blocks * status.f_frsize, status.f_bavail * status.f_frsize};
}

Result<Descriptor> DiskSegments::take_for_writing(SegmentId segment) {
  if (auto known = unsynced_.extract(segment)) return std::move(known.mapped());
  constexpr int kFlags = O_WRONLY | O_APPEND | O_CLOEXEC;
  const std::string name = name_of(segment);
  Descriptor file(openat(directory_.get(), name.c_str(), kFlags));
  if (!file && errno == ENOENT) {
    directory_synced_ = false;
    file = Descriptor(openat(directory_.get(), name.c_str(), kFlags | O_CREAT, 0600));
  }
  if (!file) return cannot("open", segment);
  return file;
}

tl::unexpected<Error> DiskSegments::cannot(std::string_view verb, SegmentId segment) const {
  return fail_errno(fmt::format("cannot {} {}", verb, (path_ / name_of(segment)).string()));
}

}  // namespace patchfs
