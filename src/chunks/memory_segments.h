#pragma once

#include <map>
#include <optional>

#include "chunks/segments.h"

namespace patchfs {

// For tests and the simulator, on one thread: a disk that can fill up, fail and lose power.
class MemorySegments final : public Segments {
 public:
  [[nodiscard]] Result<void> append(SegmentId segment, ByteView bytes) override;
  [[nodiscard]] Result<void> sync(SegmentId segment) override;
  [[nodiscard]] Result<void> remove(SegmentId segment) override;
  [[nodiscard]] Result<Bytes> read(SegmentId segment, std::uint64_t offset,
                                   std::size_t length) override;
  [[nodiscard]] Result<std::uint64_t> size(SegmentId segment) override;
  [[nodiscard]] Result<std::vector<SegmentId>> list() override;
  [[nodiscard]] Space space() override;

  // Power loss. Each segment's unsynced appends are kept, cut short, garbled or lost, and a segment
  // that was never synced may vanish.
  void crash(std::uint64_t seed);

  // An append that does not fit writes what does, and fails with no_space_on_device.
  void set_capacity(std::uint64_t bytes) { capacity_bytes_ = bytes; }
  [[nodiscard]] std::uint64_t used_bytes() const { return used_bytes_; }

  // The next such call fails. A failed append leaves half of its bytes. A failed sync destroys the
  // unsynced bytes, whatever a later one reports.
  enum class Call : std::uint8_t { append, sync, remove, read };
  void fail_next(Call call, std::errc code) { faults_[call] = code; }
  void clear_faults() { faults_.clear(); }

  // Damage. Both require that the segment exists; `bit` is taken modulo its length.
  void flip_bit(SegmentId segment, std::uint64_t bit);
  void lose(SegmentId segment);

 private:
  struct File {
    Bytes bytes;
    std::optional<std::size_t> synced_bytes;  // Empty until the first sync.
  };

  Result<void> take_fault(Call call);
  Result<File*> find(SegmentId segment);

  std::map<SegmentId, File> files_;
  std::map<Call, std::errc> faults_;
  std::uint64_t capacity_bytes_ = std::uint64_t{1} << 40;
  std::uint64_t used_bytes_ = 0;
};

}  // namespace patchfs
