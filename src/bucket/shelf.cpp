#include "bucket/shelf.h"

#include <fcntl.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "chunks/disk_segments.h"
#include "core/descriptor.h"
#include "node/reserve.h"

namespace patchfs {
namespace {

namespace fs = std::filesystem;

constexpr std::uint64_t kMaxRangeBytes = 8 * kMiB;
constexpr std::uint64_t kMaxGapBytes = 64 * kKiB;  // Fetching it costs less than another request.
constexpr std::uint64_t kMinBudgetBytes = 8 * kMiB;
constexpr std::uint64_t kMaxLeadBytes = 64 * kMiB;
constexpr Duration kFailureLife = std::chrono::seconds(2);

std::uint64_t on_disk(std::uint64_t bytes) {
  return (bytes + 4 * kKiB - 1) / (4 * kKiB) * (4 * kKiB);
}

}  // namespace

void Shelf::set_size(std::uint64_t bytes) {
  const std::lock_guard lock(mutex_);
  size_bytes_ = budget_bytes_ = bytes;
}

void Shelf::set_unsent(std::uint64_t bytes) {
  const std::lock_guard lock(mutex_);
  unsent_bytes_ = bytes;
}

void Shelf::add_copy(SegmentId segment, std::uint64_t bytes) {
  const std::lock_guard lock(mutex_);
  const auto [item, is_new] = items_.try_emplace({segment, kWhole}, Item{bytes});
  if (!is_new) return;
  item->second.turn = turns_.insert(turns_.end(), item->first);
  copy_bytes_ += bytes;
  unsent_bytes_ -= std::min(unsent_bytes_, bytes);
}

std::vector<SegmentId> Shelf::copies() const {
  const std::lock_guard lock(mutex_);
  std::vector<SegmentId> segments;
  for (const auto& [segment, offset] : turns_) {
    if (offset == kWhole) segments.push_back(segment);
  }
  return segments;
}

fs::path Shelf::file_of(const Range& range) const {
  if (range.offset == kWhole) return depository_.local_copy(range.segment);
  return depository_.fetched() /
         fmt::format("{}.{}", DiskSegments::name_of(range.segment), range.offset);
}

fs::path Shelf::erase(Items::iterator item) {
  const auto [segment, offset] = item->first;
  const std::uint64_t length = item->second.length;
  offset == kWhole ? copy_bytes_ -= length : fetched_bytes_ -= on_disk(length);
  if (item->second.turn) turns_.erase(*item->second.turn);
  items_.erase(item);
  return file_of({segment, offset});
}

void Shelf::remove_ranges(const Key& from, const Key& until) {
  for (auto item = items_.lower_bound(from); item != items_.end() && item->first < until;) {
    const auto going = item++;
    if (going->second.turn && going->first.second != kWhole) unlink(erase(going).c_str());
  }
}

void Shelf::forget(SegmentId segment) {
  const std::lock_guard lock(mutex_);
  remove_ranges({segment, 0}, {segment, kWhole});
  if (const auto copy = items_.find({segment, kWhole}); copy != items_.end()) erase(copy);
}

void Shelf::forget_fetched() {
  const std::lock_guard lock(mutex_);
  remove_ranges({}, {SegmentId{UINT64_MAX}, kWhole});
}

void Shelf::trim() {
  struct statvfs disk{};
  statvfs(depository_.segments().c_str(), &disk);
  const std::uint64_t kept_free = 2 * reserve_of(disk.f_blocks * disk.f_frsize);
  std::unique_lock lock(mutex_);
  const auto used = [&] { return unsent_bytes_ + copy_bytes_ + fetched_bytes_; };
  const std::uint64_t usable = used() - coming_bytes_ + disk.f_bavail * disk.f_frsize;
  budget_bytes_ =
      std::max(std::min(size_bytes_, usable - std::min(usable, kept_free)), kMinBudgetBytes);

  while (used() > budget_bytes_) {
    // Reading needs some room, however much is unsent.
    const bool spares_ranges = fetched_bytes_ <= budget_bytes_ / 2;
    if (spares_ranges && copy_bytes_ == 0) return;
    const auto turn = std::ranges::find_if(
        turns_, [&](const Key& key) { return !spares_ranges || key.second == kWhole; });
    if (turn == turns_.end()) return;
    const auto item = items_.find(*turn);
    if (std::exchange(item->second.read_bytes, 0) > item->second.length) {
      turns_.splice(turns_.end(), turns_, turn);
    } else if (turn->second != kWhole) {
      unlink(erase(item).c_str());
    } else {
      // That takes long, and no other file will have its name.
      const fs::path copy = erase(item);
      lock.unlock();
      unlink(copy.c_str());
      lock.lock();
    }
  }
}

Shelf::Items::iterator Shelf::find(const Range& range) {
  auto item = items_.upper_bound({range.segment, range.offset});
  if (item == items_.begin() || (--item)->first.first != range.segment ||
      item->first.second + item->second.length < range.offset + range.length)
    return items_.end();
  if (!item->second.failure || SystemClock().now() < item->second.failure->second + kFailureLife)
    return item;
  erase(item);
  return items_.end();
}

std::optional<Reach> Shelf::reach(const Range& range) {
  const std::lock_guard lock(mutex_);
  const auto item = find(range);
  if (item == items_.end()) return std::nullopt;
  return item->second.turn ? Reach::here : Reach::coming;
}

std::optional<Result<Bytes>> Shelf::read(const Range& range) {
  std::unique_lock lock(mutex_);
  const auto item = find(range);
  if (item == items_.end()) return std::nullopt;
  if (!item->second.turn) return fail(std::errc::operation_in_progress);
  if (item->second.failure) return fail(item->second.failure->first);
  item->second.read_bytes += range.length;
  const std::uint64_t start = item->first.second;
  const Descriptor file(open(file_of({range.segment, start}).c_str(), O_RDONLY | O_CLOEXEC));
  lock.unlock();
  Bytes bytes(range.length, '\0');
  if (std::cmp_equal(
          pread(file.get(), bytes.data(), bytes.size(), static_cast<off_t>(range.offset - start)),
          bytes.size()))
    return bytes;
  discard(range);
  return std::nullopt;
}

bool Shelf::discard(const Range& range) {
  const std::lock_guard lock(mutex_);
  const auto item = find(range);
  if (item == items_.end()) return false;
  if (item->second.turn) unlink(erase(item).c_str());
  return true;
}

void Shelf::note_copy_read(const Range& range) {
  const std::lock_guard lock(mutex_);
  if (const auto copy = items_.find({range.segment, kWhole}); copy != items_.end())
    copy->second.read_bytes += range.length;
}

void Shelf::queue(const std::vector<Range>& ranges, bool is_urgent) {
  const std::lock_guard lock(mutex_);
  const std::uint64_t longest = std::min(kMaxRangeBytes, budget_bytes_ / 16);
  std::vector<Range> joined;
  for (const Range& range : ranges) {
    if (find(range) != items_.end()) continue;
    Range* last =
        joined.empty() || joined.back().segment != range.segment ? nullptr : &joined.back();
    const std::uint64_t end = range.offset + range.length;
    if (last != nullptr && range.offset <= last->offset + last->length + kMaxGapBytes &&
        end - last->offset <= longest &&
        items_.lower_bound({range.segment, last->offset}) ==
            items_.lower_bound({range.segment, end})) {
      last->length = end - last->offset;
    } else {
      joined.push_back(range);
    }
  }
  std::erase_if(joined, [&](const Range& range) {
    return !items_.try_emplace({range.segment, range.offset}, Item{range.length}).second;
  });
  for (const Range& range : joined) {
    fetched_bytes_ += on_disk(range.length);
    coming_bytes_ += range.length;
    queued_.notify_one();
  }
  queue_.insert(is_urgent ? queue_.begin() : queue_.end(), joined.begin(), joined.end());
}

std::optional<Shelf::Range> Shelf::await_queued(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  if (!queued_.wait(lock, stop, [&] { return !queue_.empty(); }) || stop.stop_requested())
    return std::nullopt;
  const Range range = queue_.front();
  queue_.pop_front();
  return range;
}

void Shelf::finish(const Range& range, const Result<void>& outcome) {
  const std::lock_guard lock(mutex_);
  const auto item = items_.find({range.segment, range.offset});
  coming_bytes_ -= range.length;
  item->second.turn = turns_.insert(turns_.end(), item->first);
  if (outcome) return;
  unlink(file_of(range).c_str());
  item->second.failure.emplace(outcome.error(), SystemClock().now());
  if (outcome.error().code == std::errc::network_down) erase(item);
}

void Shelf::describe(Depot::Outlook& outlook) const {
  const std::lock_guard lock(mutex_);
  outlook.unsent_bytes = unsent_bytes_;
  outlook.local_bytes = unsent_bytes_ + copy_bytes_ + fetched_bytes_;
  outlook.segment_bytes = budget_bytes_ / 8;
  outlook.lead_bytes = std::min(budget_bytes_ / 4, kMaxLeadBytes);
  outlook.room_bytes = outlook.lead_bytes - std::min(outlook.lead_bytes, coming_bytes_);
}

}  // namespace patchfs
