#include "bucket/uploader.h"

#include <charconv>
#include <set>

#include "bucket/downloader.h"
#include "chunks/chunk_rows.h"
#include "chunks/disk_segments.h"
#include "chunks/sealed_chunk.h"

namespace patchfs {
namespace {

using namespace std::chrono_literals;

constexpr Duration kFirstRest = 250ms;  // After a failure. It doubles, up to the usual interval.

bool is_intact(ByteView segment) {
  segment.remove_prefix(std::min(segment.size(), kSegmentHeaderBytes));
  while (const std::size_t length = sealed_chunk_length(segment)) {
    if (!intact_chunk_id(segment.substr(0, length))) return false;
    segment.remove_prefix(length);
  }
  return segment.empty();
}

}  // namespace

Uploader::Uploader(Bucket bucket, std::optional<Tenure> tenure, const Parts& parts)
    : bucket_(std::move(bucket)),
      tenure_(std::move(tenure)),
      parts_(parts),
      thread_([this](const std::stop_token& stop) { work(stop); }) {}

void Uploader::tend(SegmentId first_open, absl::FunctionRef<bool(SegmentId)> is_used) {
  const std::lock_guard lock(mutex_);
  has_news_ |= std::exchange(first_open_, first_open) != first_open;
  for (Stray& stray : std::exchange(strays_, {})) {
    is_used(stray.segment) ? needed_strays_.push_back(std::move(stray))
                           : newly_doomed_.push_back(std::move(stray.key));
  }
  if (has_news_) stirred_.notify_one();
}

void Uploader::doom(std::string key) {
  const std::lock_guard lock(mutex_);
  newly_doomed_.push_back(std::move(key));
}

void Uploader::begin_audit() {
  const std::lock_guard lock(mutex_);
  audited_.reset();
  has_news_ = wants_audit_ = true;
  stirred_.notify_one();
}

std::optional<Result<std::uint64_t>> Uploader::audited() {
  const std::lock_guard lock(mutex_);
  return audited_ || wants_audit_ ? audited_ : Result<std::uint64_t>(0);
}

void Uploader::work(const std::stop_token& stop) {
  pthread_setname_np(pthread_self(), "upload");
  Result<S3> s3 = fail(std::errc::not_connected);
  for (Duration rest = kFirstRest; !stop.stop_requested();) {
    if (!s3) s3 = parts_.depository.connect(bucket_, stop);
    is_up_ = false;
    Result<void> outcome =
        take_stock().and_then([&] { return s3.and_then([&](S3& store) { return round(store); }); });
    if (stop.stop_requested()) return;
    parts_.health.note(is_up_, outcome);

    if (!outcome) end_audit(fail(outcome.error()));

    std::unique_lock lock(mutex_);
    if (!outcome) s3 = fail(outcome.error());  // The credentials may have changed.
    rest = outcome ? kFirstRest : std::min(2 * rest, Tenure::kCheckInterval);
    stirred_.wait_for(lock, stop, outcome ? Tenure::kCheckInterval : rest,
                      [&] { return wants_audit_ || (outcome && has_news_); });
  }
}

Result<void> Uploader::take_stock() {
  std::unique_lock lock(mutex_);
  has_news_ = false;
  const SegmentId first_open = first_open_;
  const std::vector<std::string> keys = std::exchange(newly_doomed_, {});
  lock.unlock();

  const Result<std::vector<SegmentId>> local = parts_.disk.list();
  PATCHFS_TRY(local);
  if (!local->empty()) newest_ = std::max(newest_, local->back());
  for (const std::string& key : keys) doomed_.push_back({key, newest_});
  const std::vector<SegmentId> shelved = parts_.shelf.copies();
  const std::set<SegmentId> known(shelved.begin(), shelved.end());
  std::uint64_t unsent_bytes = 0;
  unsent_.clear();
  for (const SegmentId segment : *local) {
    if (known.contains(segment)) continue;
    const std::lock_guard removal(parts_.removal);
    const Result<std::uint64_t> bytes = parts_.disk.size(segment);
    if (!bytes) continue;
    if (parts_.depository.find(segment)) {
      parts_.shelf.add_copy(segment, *bytes);
    } else {
      unsent_bytes += *bytes;
      unsent_.push_back(segment);
    }
  }
  parts_.shelf.set_unsent(unsent_bytes);
  parts_.shelf.trim();
  first_unfinished_ = first_open;
  return {};
}

bool Uploader::is_due(const Doomed& doomed) const {
  return tenure_->may_delete() &&
         (is_refusing_ || unsent_.empty() || unsent_.front() > doomed.after);
}

Result<void> Uploader::round(S3& s3) {
  PATCHFS_TRY(tenure_ ? tenure_->check(s3) : probe(s3));
  is_up_ = true;
  if (!tenure_) {
    end_audit(0);
    return {};
  }
  if (!parts_.health.outlook().is_up) parts_.health.note(true, {});
  PATCHFS_TRY(tenure_->move_in(s3, parts_.depository));

  const bool has_uploads = !unsent_.empty() && unsent_.front() < first_unfinished_;
  const bool has_deletions = !doomed_.empty() && is_due(doomed_.front());
  if (has_uploads || has_deletions || tenure_->is_stale()) PATCHFS_TRY(tenure_->renew(s3));
  // Rounds are short, so that the tenure is checked in time.
  const Instant end = SystemClock().now() + Tenure::kCheckInterval / 2;
  const Result<void> deleted = delete_due(s3, end);
  PATCHFS_TRY(upload_due(s3, end));
  PATCHFS_TRY(deleted);
  PATCHFS_TRY(audit(s3, end));
  PATCHFS_TRY(adopt_strays(s3));
  if (seeks_orphans_ && tenure_->may_delete()) PATCHFS_TRY(find_orphans(s3));
  const std::lock_guard lock(mutex_);
  has_news_ |= SystemClock().now() >= end;
  return {};
}

Result<void> Uploader::delete_due(S3& s3, Instant end) {
  for (; !doomed_.empty() && is_due(doomed_.front()) && SystemClock().now() < end;
       doomed_.pop_front()) {
    if (doomed_.front().key.starts_with(tenure_->prefix()))
      PATCHFS_TRY(s3.remove(doomed_.front().key));
  }
  return {};
}

Result<void> Uploader::upload_due(S3& s3, Instant end) {
  for (const SegmentId segment : unsent_) {
    if (segment >= first_unfinished_) break;
    if (const Result<Bytes> bytes = read_copy(segment)) PATCHFS_TRY(upload(s3, segment, *bytes));
    if (SystemClock().now() >= end) break;
  }
  return {};
}

// Blocks that the disk cannot read come as zeros, which their chunks' checksums give away.
Result<Bytes> Uploader::read_copy(SegmentId segment) const {
  const Result<std::uint64_t> size = parts_.disk.size(segment);
  PATCHFS_TRY(size);
  Result<Bytes> whole = parts_.disk.read(segment, 0, *size);
  if (whole || whole.error().code != std::errc::io_error) return whole;
  Bytes salvage;
  while (const std::size_t length = std::min<std::uint64_t>(*size - salvage.size(), 4 * kKiB))
    salvage += parts_.disk.read(segment, salvage.size(), length).value_or(Bytes(length, '\0'));
  return salvage;
}

// No key is ever used for other bytes, so no copy of this node can overwrite an object.
Result<void> Uploader::upload(S3& s3, SegmentId segment, ByteView bytes) {
  const std::string key =
      fmt::format("{}{}-{}", tenure_->prefix(), DiskSegments::name_of(segment), random_word());
  const Result<void> put = s3.put(key, bytes);
  is_refusing_ = !put;
  if (!put) {
    seeks_orphans_ = true;  // It may have landed all the same.
    return fail(put.error());
  }
  {
    const std::lock_guard removal(parts_.removal);
    const Result<Depository::Object> former = parts_.depository.find(segment);
    if (!parts_.disk.size(segment) && !former) {
      doom(key);
      return {};
    }
    PATCHFS_TRY(parts_.depository.add(segment, {key, bytes.size()}));
    former ? doom(former->key) : parts_.shelf.add_copy(segment, bytes.size());
  }
  parts_.shelf.trim();
  parts_.health.ring();
  return {};
}

Result<void> Uploader::find_orphans(S3& s3) {
  const std::string prefix = tenure_->prefix();
  PATCHFS_TRY(s3.list(prefix, [&](const std::vector<std::string>& keys) -> Result<void> {
    for (const std::string& key : keys) {
      std::uint64_t number = 0;
      if (std::from_chars(key.data() + prefix.size(), key.data() + key.size(), number, 16).ec !=
          std::errc{})
        continue;
      const Result<Depository::Object> object = parts_.depository.find(SegmentId{number});
      if (object && object->key != key) doom(key);
      if (!object && object.error().code == std::errc::no_such_file_or_directory) {
        const std::lock_guard lock(mutex_);
        strays_.push_back({SegmentId{number}, key});
      }
    }
    return {};
  }));
  seeks_orphans_ = false;
  parts_.health.ring();
  return {};
}

// Their segments are in use, so it is the pointers that were lost.
Result<void> Uploader::adopt_strays(S3& s3) {
  std::unique_lock lock(mutex_);
  const std::vector<Stray> strays = std::exchange(needed_strays_, {});
  lock.unlock();
  for (const auto& [segment, key] : strays) {
    if (parts_.depository.has(segment) || parts_.disk.size(segment)) continue;
    const Result<Bytes> bytes = s3.get(key);
    seeks_orphans_ |= !bytes;
    PATCHFS_TRY(bytes);
    const std::lock_guard removal(parts_.removal);
    PATCHFS_TRY(parts_.depository.add(segment, {key, bytes->size()}));
  }
  return {};
}

Result<void> Uploader::audit(S3& s3, Instant end) {
  if (const std::lock_guard lock(mutex_); !wants_audit_) return {};
  if (!unaudited_) unaudited_ = parts_.shelf.copies();
  while (!unaudited_->empty()) {
    const SegmentId segment = unaudited_->back();
    unaudited_->pop_back();
    const Result<Bytes> ours = read_copy(segment);
    const Result<Depository::Object> object = parts_.depository.find(segment);
    if (!ours || !object) continue;
    const Result<Bytes> theirs = s3.get(object->key);
    if (!theirs && theirs.error().code == std::errc::network_down) return fail(theirs.error());
    const bool is_gone = !theirs && theirs.error().code == std::errc::no_such_file_or_directory;
    if (theirs != *ours && (is_gone || is_intact(*ours))) {
      PATCHFS_TRY(tenure_->renew(s3).and_then([&] { return upload(s3, segment, *ours); }));
      ++mended_;
    }
    if (SystemClock().now() >= end) return {};
  }
  parts_.shelf.forget_fetched();
  seeks_orphans_ = true;
  end_audit(mended_);
  return {};
}

void Uploader::end_audit(Result<std::uint64_t> outcome) {
  unaudited_.reset();
  mended_ = 0;
  const std::lock_guard lock(mutex_);
  if (std::exchange(wants_audit_, false)) audited_ = std::move(outcome);
}

}  // namespace patchfs
