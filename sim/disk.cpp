#include "sim/disk.h"

namespace patchfs::sim {
namespace {

using Call = MemorySegments::Call;

auto stopped() { return fail(std::errc::io_error, "the machine has stopped"); }
auto full() { return fail(std::errc::no_space_on_device, "the disk is full"); }

}  // namespace

std::optional<ByteView> Disk::get(Table table, ByteView key) const {
  return database_.get(table, key);
}

std::optional<Row> Disk::first(Table table, ByteView from, ByteView until) const {
  return database_.first(table, from, until);
}

Result<void> Disk::commit(std::initializer_list<const WriteSet*> sets) {
  if (is_stopped()) return stopped();
  if (room_ == Room::none) return full();
  if (is_failing()) return fail(std::errc::io_error, "the disk failed");
  blank_ = false;
  return database_.commit(sets);
}

Result<void> Disk::append(SegmentId segment, ByteView bytes) {
  if (is_stopped()) return stopped();
  if (room_ == Room::none) return full();
  if (is_failing()) segments_.fail_next(Call::append, std::errc::io_error);
  Result<void> appended = segments_.append(segment, bytes);
  peak_segment_bytes_ = std::max(peak_segment_bytes_, segment_bytes());
  return appended;
}

Result<void> Disk::sync(SegmentId segment) {
  if (is_stopped()) return stopped();
  if (is_failing()) segments_.fail_next(Call::sync, std::errc::io_error);
  return segments_.sync(segment);
}

Result<void> Disk::remove(SegmentId segment) {
  if (is_stopped()) return stopped();
  if (is_failing()) segments_.fail_next(Call::remove, std::errc::io_error);
  return segments_.remove(segment);
}

Result<Bytes> Disk::read(SegmentId segment, std::uint64_t offset, std::size_t length) {
  return segments_.read(segment, offset, length);
}

Result<std::uint64_t> Disk::size(SegmentId segment) { return segments_.size(segment); }

Segments::Space Disk::space() {
  Space space = segments_.space();
  if (room_ != Room::plenty) space.free_bytes = room_ == Room::little ? 512 * kMiB : 0;
  return space;
}

std::uint64_t Disk::count_rows(Table table) const {
  std::uint64_t rows = 0;
  scan(table, {}, {}, [&](Row /*row*/) { return ++rows != 0; });
  return rows;
}

bool Disk::restart() {
  steps_to_stop_.reset();
  database_.refresh();
  return std::exchange(refused_, false);
}

bool Disk::flip_bit(Random& random) {
  const std::optional<SegmentId> segment = any_segment(random);
  if (segment) segments_.flip_bit(*segment, random.next());
  return segment.has_value();
}

bool Disk::lose_segment(Random& random) {
  const std::optional<SegmentId> segment = any_segment(random);
  if (segment) segments_.lose(*segment);
  return segment.has_value();
}

bool Disk::is_stopped() {
  if (!steps_to_stop_) return false;
  if (*steps_to_stop_ == 0) return refused_ = true;
  --*steps_to_stop_;
  return false;
}

bool Disk::is_failing() {
  if (!steps_to_failure_ || (*steps_to_failure_)-- > 0) return false;
  steps_to_failure_.reset();
  return true;
}

std::optional<SegmentId> Disk::any_segment(Random& random) {
  const std::vector<SegmentId> segments = segments_.list().value();
  if (segments.empty()) return std::nullopt;
  return random.pick(segments);
}

}  // namespace patchfs::sim
