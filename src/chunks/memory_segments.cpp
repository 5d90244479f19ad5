#include "chunks/memory_segments.h"

#include <algorithm>
#include <random>

namespace patchfs {
namespace {

void zero_from(Bytes& bytes, std::size_t offset) {
  bytes.replace(offset, Bytes::npos, bytes.size() - offset, '\0');
}

}  // namespace

Result<void> MemorySegments::append(SegmentId segment, ByteView bytes) {
  const Result<void> fault = take_fault(Call::append);
  const ByteView written =
      bytes.substr(0, std::min(fault ? bytes.size() : bytes.size() / 2, space().free_bytes));
  files_[segment].bytes += written;
  used_bytes_ += written.size();
  PATCHFS_TRY(fault);
  if (written.size() < bytes.size()) return fail(std::errc::no_space_on_device, "the disk is full");
  return {};
}

Result<void> MemorySegments::sync(SegmentId segment) {
  File& file = files_[segment];
  Result<void> fault = take_fault(Call::sync);
  if (fault) {
    file.synced_bytes = file.bytes.size();
  } else {
    zero_from(file.bytes, file.synced_bytes.value_or(0));
  }
  return fault;
}

Result<void> MemorySegments::remove(SegmentId segment) {
  PATCHFS_TRY(take_fault(Call::remove));
  if (files_.contains(segment)) lose(segment);
  return {};
}

Result<Bytes> MemorySegments::read(SegmentId segment, std::uint64_t offset, std::size_t length) {
  PATCHFS_TRY(take_fault(Call::read));
  const Result<File*> file = find(segment);
  PATCHFS_TRY(file);
  if (offset + length > (*file)->bytes.size()) {
    return fail(std::errc::no_such_file_or_directory, "the segment ends too early");
  }
  return (*file)->bytes.substr(offset, length);
}

Result<std::uint64_t> MemorySegments::size(SegmentId segment) {
  return find(segment).map([](const File* file) { return file->bytes.size(); });
}

Result<std::vector<SegmentId>> MemorySegments::list() {
  std::vector<SegmentId> segments;
  segments.reserve(files_.size());
  for (const auto& [segment, file] : files_) segments.push_back(segment);
  return segments;
}

Segments::Space MemorySegments::space() {
  return {capacity_bytes_, capacity_bytes_ - std::min(capacity_bytes_, used_bytes_)};
}

void MemorySegments::crash(std::uint64_t seed) {
  std::mt19937_64 random(seed);
  std::erase_if(files_,
                [&](const auto& entry) { return !entry.second.synced_bytes && random() % 2 == 0; });
  used_bytes_ = 0;
  for (auto& [segment, file] : files_) {
    const std::size_t synced = file.synced_bytes.value_or(0);
    const std::size_t tear = synced + random() % (file.bytes.size() - synced + 1);
    switch (random() % 4) {
      case 0: file.bytes.resize(synced); break;
      case 1: file.bytes.resize(tear); break;
      case 2: zero_from(file.bytes, tear); break;
      default: break;
    }
    file.synced_bytes = file.bytes.size();
    used_bytes_ += file.bytes.size();
  }
}

void MemorySegments::flip_bit(SegmentId segment, std::uint64_t bit) {
  Bytes& bytes = files_.at(segment).bytes;
  if (!bytes.empty()) raw(bytes)[bit / 8 % bytes.size()] ^= static_cast<std::uint8_t>(1 << bit % 8);
}

void MemorySegments::lose(SegmentId segment) {
  used_bytes_ -= files_.at(segment).bytes.size();
  files_.erase(segment);
}

Result<void> MemorySegments::take_fault(Call call) {
  if (const auto fault = faults_.extract(call)) return fail(fault.mapped(), "the disk failed");
  return {};
}

Result<MemorySegments::File*> MemorySegments::find(SegmentId segment) {
  const auto file = files_.find(segment);
  if (file == files_.end()) return fail(std::errc::no_such_file_or_directory, "no such segment");
  return &file->second;
}

}  // namespace patchfs
