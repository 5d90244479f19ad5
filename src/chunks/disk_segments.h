#pragma once

#include <filesystem>
#include <map>
#include <memory>

#include "chunks/segments.h"
#include "core/descriptor.h"

namespace patchfs {

// A directory with one file for each segment, named by its id in 16 hex digits.
//
// A file is open only during a read, and from an append until its sync. So few descriptors are
// in use, a removed segment's space returns at once, and a file that someone deletes is missed.
class DiskSegments final : public Segments {
 public:
  // Makes the directory if there is none.
  static Result<std::unique_ptr<DiskSegments>> open(const std::filesystem::path& path);

  static std::string name_of(SegmentId segment);

  [[nodiscard]] Result<void> append(SegmentId segment, ByteView bytes) override;
  [[nodiscard]] Result<void> sync(SegmentId segment) override;
  [[nodiscard]] Result<void> remove(SegmentId segment) override;
  [[nodiscard]] Result<Bytes> read(SegmentId segment, std::uint64_t offset,
                                   std::size_t length) override;
  [[nodiscard]] Result<std::uint64_t> size(SegmentId segment) override;
  [[nodiscard]] Result<std::vector<SegmentId>> list() override;
  [[nodiscard]] Space space() override;

 private:
  DiskSegments(std::filesystem::path path, Descriptor directory)
      : path_(std::move(path)), directory_(std::move(directory)) {}

  // The descriptor that took the segment's unsynced appends, or else a new one.
  Result<Descriptor> take_for_writing(SegmentId segment);
  [[nodiscard]] tl::unexpected<Error> cannot(std::string_view verb, SegmentId segment) const;

  const std::filesystem::path path_;
  const Descriptor directory_;

  // The writing thread's. Only a descriptor that stays open is sure to hear of a failed writeback.
  std::map<SegmentId, Descriptor> unsynced_;
  bool directory_synced_ = false;
};

}  // namespace patchfs
