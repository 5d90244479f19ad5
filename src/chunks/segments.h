// Where sealed chunks lie: numbered, append-only files.
#pragma once

#include <cstdint>
#include <vector>

#include "core/bytes.h"
#include "core/result.h"

namespace patchfs {

enum class SegmentId : std::uint64_t {};

// One thread reads while another writes.
class Segments {
 public:
  virtual ~Segments() = default;

  // Makes the segment if there is none.
  [[nodiscard]] virtual Result<void> append(SegmentId segment, ByteView bytes) = 0;
  // On return the segment, and all that was appended to it, is durable.
  [[nodiscard]] virtual Result<void> sync(SegmentId segment) = 0;
  // Succeeds if there is no such segment.
  [[nodiscard]] virtual Result<void> remove(SegmentId segment) = 0;

  // Exactly `length` bytes, or an error: no_such_file_or_directory if the segment is gone or ends
  // too early, and io_error if the disk cannot read it.
  [[nodiscard]] virtual Result<Bytes> read(SegmentId segment, std::uint64_t offset,
                                           std::size_t length) = 0;
  [[nodiscard]] virtual Result<std::uint64_t> size(SegmentId segment) = 0;
  [[nodiscard]] virtual Result<std::vector<SegmentId>> list() = 0;  // In order.

  struct Space {
    std::uint64_t total_bytes = 0;
    std::uint64_t free_bytes = 0;
  };
  // Of the disk that holds the node's state.
  [[nodiscard]] virtual Space space() = 0;
};

}  // namespace patchfs
