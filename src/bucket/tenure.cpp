#include "bucket/tenure.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <set>

#include "chunks/disk_segments.h"
#include "core/files.h"

namespace patchfs {
namespace {

constexpr std::size_t kWords = 5;

}  // namespace

std::optional<Bucket> Tenure::bucket_of(const Depository& depository) {
  const Result<Bucket> bucket =
      Depository::read_words(depository.tenure(), kWords).and_then([](const auto& words) {
        return Bucket::parse(words[0]);
      });
  return bucket ? std::optional(*bucket) : std::nullopt;
}

Result<Tenure> Tenure::open(const Depository& depository, NodeId node, const Bucket& bucket) {
  PATCHFS_TRY(DiskSegments::open(depository.objects()));
  struct statx status{};
  if (statx(AT_FDCWD, depository.objects().c_str(), 0, STATX_INO | STATX_BTIME, &status) != 0)
    return fail_errno("cannot find " + printable_path(depository.objects()));
  Tenure tenure;
  tenure.file_ = depository.tenure();
  tenure.node_ = hex(make_key(node));
  tenure.next_url_ = bucket.text();
  tenure.place_ =
      fmt::format("{}-{}.{}", status.stx_ino, status.stx_btime.tv_sec, status.stx_btime.tv_nsec);

  const auto words = Depository::read_words(tenure.file_, kWords);
  tenure.url_ = words ? (*words)[0] : tenure.next_url_;
  if (!words || (*words)[1] != tenure.place_)
    return tenure.leave_branch().map([&] { return tenure; });
  tenure.branch_ = (*words)[2];
  tenure.value_ = (*words)[3];
  tenure.next_value_ = (*words)[4];

  return tenure;
}

Result<void> Tenure::save() const {
  return Depository::write_words(file_, {url_, place_, branch_, value_, next_value_});
}

Result<void> Tenure::leave_branch() {
  branch_ = random_word();
  value_ = next_value_ = "";
  claimed_.reset();
  return save();
}

Result<void> Tenure::check(S3& s3) {
  const Instant began = SystemClock().now();
  const Result<Bytes> value = s3.get(key());
  if (!value && value.error().code != std::errc::no_such_file_or_directory) {
    claimed_.reset();  // Another could not have objected either.
    return fail(value.error());
  }
  checked_ = began;
  if (!value) claimed_.reset();
  if (!value || *value == value_) return {};
  if (*value == next_value_) {
    value_ = next_value_;
    return {};
  }
  PATCHFS_TRY(s3.put(key(), random_word()));
  return leave_branch();
}

Result<void> Tenure::renew(S3& s3) {
  // A write that timed out may still land, so its value is used again.
  if (next_value_ == value_) next_value_ = random_word();
  PATCHFS_TRY(save());
  PATCHFS_TRY(s3.put(key(), next_value_));

  value_ = next_value_;
  renewed_ = SystemClock().now();
  claimed_ = claimed_.value_or(renewed_);
  return save();
}

Result<void> Tenure::move_in(S3& s3, const Depository& depository) {
  if (url_ == next_url_) return {};
  PATCHFS_TRY(check_stock(s3, depository, url_));
  url_ = next_url_;
  return save();
}

Result<void> check_stock(S3& s3, const Depository& depository, const std::string& former) {
  const Result<std::vector<SegmentId>> stored = depository.list();
  PATCHFS_TRY(stored);
  std::set<std::string> lacking;
  for (const SegmentId segment : *stored) {
    if (const Result<Depository::Object> object = depository.find(segment))
      lacking.insert(object->key);
  }
  if (lacking.empty()) return {};
  const std::string node = lacking.begin()->substr(0, lacking.begin()->find('/'));
  PATCHFS_TRY(s3.list(node, [&](const std::vector<std::string>& keys) {
    for (const std::string& key : keys) lacking.erase(key);
    return Result<void>();
  }));
  if (lacking.empty()) return {};
  return fail(std::errc::invalid_argument,
              "it lacks the file data that is in {}\nSet object-store to none, copy all objects "
              "over, and set it again.",
              former);
}

}  // namespace patchfs
