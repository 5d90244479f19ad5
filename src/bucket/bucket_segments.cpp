#include "bucket/bucket_segments.h"

#include <algorithm>

#include "core/files.h"

namespace patchfs {

Result<std::unique_ptr<BucketSegments>> BucketSegments::open(Depository depository, NodeId node) {
  Result<std::unique_ptr<DiskSegments>> disk = DiskSegments::open(depository.segments());
  PATCHFS_TRY(disk);
  std::unique_ptr<BucketSegments> segments(
      new BucketSegments(std::move(depository), node, *std::move(disk)));
  if (segments->fd() < 0) return fail_errno("cannot make an eventfd");
  return segments;
}

BucketSegments::BucketSegments(Depository depository, NodeId node,
                               std::unique_ptr<DiskSegments> disk)
    : depository_(std::move(depository)), node_(node), disk_(std::move(disk)) {}

BucketSegments::~BucketSegments() = default;

Result<void> BucketSegments::configure(const std::string& url, std::uint64_t cache_bytes) {
  shelf_.set_size(cache_bytes);
  if (downloader_ && url == url_) return {};
  const std::optional<Bucket> bucket =
      url.empty() ? Tenure::bucket_of(depository_) : Bucket::parse(url).value();
  if (!bucket) return {};
  if (!downloader_) {
    std::error_code ignored;
    std::filesystem::remove_all(depository_.fetched(), ignored);
    PATCHFS_TRY(DiskSegments::open(depository_.fetched()));
  }

  std::unique_lock lock(removal_);
  std::unique_ptr<Uploader> former = std::move(uploader_);
  lock.unlock();
  former.reset();
  // Without a tenure it can still read.
  const Result<Tenure> tenure =
      url.empty() ? fail(std::errc::invalid_argument) : Tenure::open(depository_, node_, *bucket);
  lock.lock();
  uploader_ =
      std::make_unique<Uploader>(*bucket, tenure ? std::optional(*tenure) : std::nullopt,
                                 Uploader::Parts{depository_, *disk_, shelf_, health_, removal_});
  lock.unlock();
  downloader_ = std::make_unique<Downloader>(*bucket, depository_, shelf_, health_);
  url_ = tenure ? url : "";
  return tenure || url.empty() ? Result<void>() : fail(tenure.error());
}

// An object that no uploader is told of is found as an orphan later.
Result<void> BucketSegments::remove(SegmentId segment) {
  const std::lock_guard lock(removal_);
  const Result<Depository::Object> object = depository_.find(segment);
  shelf_.forget(segment);
  PATCHFS_TRY(depository_.remove(segment));
  if (object && uploader_) uploader_->doom(object->key);
  return disk_->remove(segment);
}

Result<Bytes> BucketSegments::read_copy(const Range& range) {
  Result<Bytes> bytes = disk_->read(range.segment, range.offset, range.length);
  if (bytes) shelf_.note_copy_read(range);
  return bytes;
}

Result<Bytes> BucketSegments::read_local(SegmentId segment, std::uint64_t offset,
                                         std::size_t length) {
  std::optional<Result<Bytes>> fetched = shelf_.read({segment, offset, length});
  return fetched ? *std::move(fetched) : read_copy({segment, offset, length});
}

Result<Bytes> BucketSegments::read(SegmentId segment, std::uint64_t offset, std::size_t length) {
  const Range range{segment, offset, length};
  if (urgent_.contains({segment, offset})) return fail(std::errc::operation_in_progress);
  if (std::optional<Result<Bytes>> fetched = shelf_.read(range)) return *std::move(fetched);
  Result<Bytes> local = read_copy(range);
  if (local) return local;
  const Result<Depository::Object> object = depository_.find(segment);
  if (!object)
    return object.error().code == std::errc::no_such_file_or_directory ? local
                                                                       : fail(object.error());
  return downloader_ ? hurry(range) : read_waiting(object->key, range);
}

Result<Bytes> BucketSegments::hurry(const Range& range) {
  if (!health_.outlook().is_up) return fail(std::errc::network_down);
  urgent_[{range.segment, range.offset}] = range.length;
  return fail(std::errc::operation_in_progress);
}

// A store that is down is not waited for twice.
Result<Bytes> BucketSegments::read_waiting(const std::string& key, const Range& range) {
  if (const std::optional<Bucket> bucket =
          waiting_connection_ ? std::nullopt : Tenure::bucket_of(depository_))
    waiting_connection_ = depository_.connect(*bucket, {});
  if (!waiting_connection_ || !*waiting_connection_) return fail(std::errc::network_down);
  Result<Bytes> bytes = (*waiting_connection_)->get(key, range.offset, range.length);
  if (!bytes && bytes.error().code == std::errc::network_down)
    waiting_connection_ = Result<S3>(fail(bytes.error()));
  return bytes;
}

Result<std::uint64_t> BucketSegments::size(SegmentId segment) {
  return disk_->size(segment).or_else([&](const Error& /*gone*/) {
    return depository_.find(segment).map(&Depository::Object::size_bytes);
  });
}

Result<std::vector<SegmentId>> BucketSegments::list() {
  const Result<std::vector<SegmentId>> local = disk_->list();
  PATCHFS_TRY(local);
  return depository_.list().map([&](const std::vector<SegmentId>& stored) {
    std::vector<SegmentId> all;
    std::ranges::set_union(*local, stored, std::back_inserter(all));
    return all;
  });
}

Reach BucketSegments::reach(const Range& range) {
  const Wanted::key_type key{range.segment, range.offset};
  if (urgent_.contains(key) || wanted_.contains(key)) return Reach::coming;
  if (const std::optional<Reach> fetched = shelf_.reach(range)) return *fetched;
  // If it is in neither place, a read will tell.
  if (range.segment != last_away_ &&
      (disk_->size(range.segment) || !depository_.has(range.segment)))
    return Reach::here;
  last_away_ = range.segment;
  return health_.outlook().is_up ? Reach::away : Reach::cut_off;
}

void BucketSegments::summon(const Range& range) {
  wanted_[{range.segment, range.offset}] = range.length;
  wanted_bytes_ += range.length;
}

bool BucketSegments::distrust(const Range& range) {
  return !shelf_.discard(range) && depository_.has(range.segment) &&
         hurry(range).error().code == std::errc::operation_in_progress;
}

void BucketSegments::tend(SegmentId first_open, absl::FunctionRef<bool(SegmentId)> is_used) {
  for (Wanted* wanted : {&urgent_, &wanted_}) {
    std::vector<Range> ranges;
    for (const auto& [key, length] : std::exchange(*wanted, {}))
      ranges.push_back({key.first, key.second, length});
    if (!ranges.empty()) shelf_.queue(ranges, wanted == &urgent_);
  }
  wanted_bytes_ = 0;
  last_away_.reset();
  uploader_->tend(first_open, is_used);
}

Depot::Outlook BucketSegments::outlook() {
  Outlook outlook = health_.outlook();
  shelf_.describe(outlook);
  outlook.takes_segments = !url_.empty();
  outlook.room_bytes -=
      outlook.is_up ? std::min(outlook.room_bytes, wanted_bytes_) : outlook.room_bytes;
  return outlook;
}

}  // namespace patchfs
