// Where sealed chunks lie: numbered, append-only files.
#pragma once

#include <absl/functional/function_ref.h>

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "core/bytes.h"
#include "core/result.h"

namespace patchfs {

enum class SegmentId : std::uint64_t {};

// Where some bytes of a segment are.
enum class Reach : std::uint8_t {
  here,
  away,     // In a depot.
  coming,   // From there.
  cut_off,  // In a depot that is down.
  absent,
};

// A place off this machine for segments that are final. Its calls are for the thread that reads,
// and none waits for it. The host tells the node when it has news.
class Depot {
 public:
  virtual ~Depot() = default;

  struct Range {
    SegmentId segment{};
    std::uint64_t offset = 0;
    std::uint64_t length = 0;
  };
  [[nodiscard]] virtual Reach reach(const Range& range) = 0;
  // Requires: it is away. Fetching begins at `tend`, which joins the ranges that lie together.
  virtual void summon(const Range& range) = 0;
  // A read gave wrong bytes. Returns whether the next will come from another copy.
  virtual bool distrust(const Range& range) = 0;
  // Nothing more is appended to the segments before `first_open`.
  // `is_used` says whether the store still counts a segment as its own.
  virtual void tend(SegmentId first_open, absl::FunctionRef<bool(SegmentId)> is_used) = 0;

  struct Outlook {
    std::string problem;  // With its remedy; or empty.
    bool is_up = true;    // For reading.
    bool takes_segments = false;
    std::uint64_t unsent_bytes = 0;
    std::uint64_t local_bytes = 0;  // With those.
    std::uint64_t segment_bytes = 0;
    std::uint64_t lead_bytes = 0;  // How far to read ahead,
    std::uint64_t room_bytes = 0;  // and how much of that is not under way.
  };
  [[nodiscard]] virtual Outlook outlook() = 0;

  // Compares the local copies with the depot's, and mends those. Then it forgets what it has
  // fetched, so that reads prove the rest. Once it has ended, `audited` gives how many it mended.
  virtual void begin_audit() = 0;
  [[nodiscard]] virtual std::optional<Result<std::uint64_t>> audited() = 0;
};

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
  // too early, and io_error if the disk cannot read it. Bytes in a depot are summoned, and fail
  // with operation_in_progress meanwhile, or with network_down.
  [[nodiscard]] virtual Result<Bytes> read(SegmentId segment, std::uint64_t offset,
                                           std::size_t length) = 0;
  // As `read`, from any thread, and only of bytes that are on this machine.
  [[nodiscard]] virtual Result<Bytes> read_local(SegmentId segment, std::uint64_t offset,
                                                 std::size_t length) {
    return read(segment, offset, length);
  }
  [[nodiscard]] virtual Result<std::uint64_t> size(SegmentId segment) = 0;
  [[nodiscard]] virtual Result<std::vector<SegmentId>> list() = 0;  // In order.

  struct Space {
    std::uint64_t total_bytes = 0;
    std::uint64_t free_bytes = 0;
  };
  // Of the disk that holds the node's state.
  [[nodiscard]] virtual Space space() = 0;

  [[nodiscard]] virtual Depot* depot() { return nullptr; }
};

}  // namespace patchfs
