#include "bucket/downloader.h"

#include <fcntl.h>
#include <unistd.h>

namespace patchfs {
namespace {

constexpr int kThreads = 8;
constexpr std::size_t kWriteBytes = 256 * kKiB;

}  // namespace

Result<void> probe(S3& s3) {
  const Result<Bytes> nothing = s3.get("probe");
  return nothing || nothing.error().code == std::errc::no_such_file_or_directory
             ? Result<void>()
             : fail(nothing.error());
}

Downloader::Downloader(Bucket bucket, const Depository& depository, Shelf& shelf, Health& health)
    : bucket_(std::move(bucket)), depository_(depository), shelf_(shelf), health_(health) {
  for (int count = 0; count < kThreads; ++count)
    threads_.emplace_back([this](const std::stop_token& stop) { work(stop); });
}

Downloader::~Downloader() {
  for (std::jthread& thread : threads_) thread.request_stop();
}

Result<void> Downloader::fetch(S3& s3, const Depot::Range& range) {
  const Result<Depository::Object> object = depository_.find(range.segment);
  PATCHFS_TRY(object);
  shelf_.trim();
  const Descriptor file(
      open(shelf_.file_of(range).c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600));
  // libcurl hands over 16 KiB at a time, and long, aligned writes cost the kernel far less.
  thread_local Bytes unwritten;
  bool is_kept = true;
  Result<void> outcome =
      s3.get(object->key, range.offset, range.length, [&](std::uint64_t at, ByteView bytes) {
        if (at == 0) unwritten.clear();
        unwritten += bytes;
        const std::uint64_t end = at + bytes.size();
        const std::size_t length = unwritten.size() - (end == range.length ? 0 : end % kWriteBytes);
        if (length == 0) return true;
        is_kept = std::cmp_equal(pwrite(file.get(), unwritten.data(), length,
                                        static_cast<off_t>(end - unwritten.size())),
                                 length);
        unwritten.erase(0, length);
        return is_kept;
      });
  if (!is_kept)
    return fail(std::errc::network_down,
                "what it sends cannot be kept on this disk\nFree some space there.");
  // The object is at fault only if the store is not.
  if (!outcome && outcome.error().code == std::errc::io_error && !probe(s3))
    outcome.error().code = std::errc::network_down;
  return outcome;
}

void Downloader::work(const std::stop_token& stop) {
  pthread_setname_np(pthread_self(), "download");
  std::optional<S3> s3;
  while (const std::optional<Depot::Range> range = shelf_.await_queued(stop)) {
    if (!s3 && health_.outlook().is_up) {
      Result<S3> connected = depository_.connect(bucket_, stop);
      connected ? void(s3 = *std::move(connected)) : health_.note(false, fail(connected.error()));
    }
    Result<void> outcome = fail(std::errc::network_down);
    if (s3 && health_.outlook().is_up) {
      outcome = fetch(*s3, *range);
      if (!outcome && outcome.error().code == std::errc::network_down && !stop.stop_requested())
        health_.note(false, outcome);
    }
    if (!outcome) s3.reset();  // The credentials may have changed.
    shelf_.finish(*range, outcome);
    health_.ring();
  }
}

}  // namespace patchfs
