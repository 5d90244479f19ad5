// One machine's disk, which outlives its node, and can fail at any step of a commit.
#pragma once

#include <optional>

#include "chunks/chunk_rows.h"
#include "chunks/memory_segments.h"
#include "sim/random.h"
#include "store/memory_database.h"

namespace patchfs::sim {

// A step is one append, sync or removal of a segment, or one commit of the database.
class Disk final : public Database, public Segments {
 public:
  [[nodiscard]] std::optional<ByteView> get(Table table, ByteView key) const override;
  [[nodiscard]] std::optional<Row> first(Table table, ByteView from, ByteView until) const override;
  [[nodiscard]] Result<void> commit(std::initializer_list<const WriteSet*> sets) override;
  void refresh() override { database_.refresh(); }

  [[nodiscard]] Result<void> append(SegmentId segment, ByteView bytes) override;
  [[nodiscard]] Result<void> sync(SegmentId segment) override;
  [[nodiscard]] Result<void> remove(SegmentId segment) override;
  [[nodiscard]] Result<Bytes> read(SegmentId segment, std::uint64_t offset,
                                   std::size_t length) override;
  [[nodiscard]] Result<std::uint64_t> size(SegmentId segment) override;
  [[nodiscard]] Result<std::vector<SegmentId>> list() override { return segments_.list(); }
  [[nodiscard]] Space space() override;

  [[nodiscard]] bool is_blank() const { return blank_; }
  [[nodiscard]] std::uint64_t segment_bytes() const { return segments_.used_bytes(); }
  [[nodiscard]] std::uint64_t peak_segment_bytes() const { return peak_segment_bytes_; }
  [[nodiscard]] bool has_chunk(const ChunkId& chunk) const {
    return get(Table::chunks, chunk_rows::location_key(chunk)).has_value();
  }
  [[nodiscard]] std::uint64_t count_rows(Table table) const;

  // After `steps` more that succeed, one fails with EIO.
  void fail_after(std::uint64_t steps) { steps_to_failure_ = steps; }
  // After `steps` more, none has any effect until `restart`.
  void stop_after(std::uint64_t steps) { steps_to_stop_ = steps; }
  // Returns whether a step was refused since `stop_after`.
  bool restart();
  void lose_power(std::uint64_t seed) { segments_.crash(seed); }

  enum class Room : std::uint8_t {
    plenty,
    little,  // Only some of the reserve is left.
    none,    // Appends and commits fail with ENOSPC.
  };
  void set_room(Room room) { room_ = room; }
  [[nodiscard]] Room room() const { return room_; }

  // Both return false if there is no segment.
  bool flip_bit(Random& random);
  bool lose_segment(Random& random);

 private:
  [[nodiscard]] bool is_stopped();
  [[nodiscard]] bool is_failing();
  std::optional<SegmentId> any_segment(Random& random);

  MemoryDatabase database_;
  MemorySegments segments_;
  std::uint64_t peak_segment_bytes_ = 0;
  bool blank_ = true;
  Room room_ = Room::plenty;
  std::optional<std::uint64_t> steps_to_failure_;
  std::optional<std::uint64_t> steps_to_stop_;
  bool refused_ = false;
};

}  // namespace patchfs::sim
