// Which objects this copy of a state directory may delete.
#pragma once

#include "bucket/depository.h"
#include "core/clock.h"
#include "core/ids.h"

namespace patchfs {

// A clone or a restored backup names the same objects as its original. So a server writes below
// NODE/BRANCH/, and deletes only there. One that finds itself to be a copy draws a new branch, and
// from then on only reads the old.
//
// A copy of the files is known by its directory's inode. A copy of a whole disk is known by the
// object BRANCH/tenure, which gets a new random value before each change to the branch. Whoever
// finds a value that it did not write overwrites it, so that the other leaves the branch too. A
// daemon deletes nothing until any other that runs has had the time to do so.
class Tenure {
 public:
  static constexpr Duration kCheckInterval = std::chrono::seconds(3);

  // The bucket that was last used, if any.
  static std::optional<Bucket> bucket_of(const Depository& depository);
  static Result<Tenure> open(const Depository& depository, NodeId node, const Bucket& bucket);

  Result<void> check(S3& s3);
  Result<void> renew(S3& s3);  // Requires: `check` has just passed.

  // Fails while the bucket is another than the last, and lacks objects.
  Result<void> move_in(S3& s3, const Depository& depository);

  // It is renewed even when idle, so that a disk's snapshot soon has an old value.
  [[nodiscard]] bool is_stale() const {
    return !claimed_ || checked_ - renewed_ > std::chrono::minutes(1);
  }
  [[nodiscard]] bool may_delete() const {
    return claimed_ && checked_ - *claimed_ > 3 * kCheckInterval;
  }
  [[nodiscard]] std::string prefix() const { return node_ + '/' + branch_ + '/'; }
  [[nodiscard]] std::string key() const { return prefix() + "tenure"; }

 private:
  [[nodiscard]] Result<void> save() const;
  Result<void> leave_branch();

  std::filesystem::path file_;
  std::string node_;
  std::string url_;  // Of the last bucket that had all the objects.
  std::string next_url_;
  std::string place_;
  std::string branch_;
  std::string value_;
  std::string next_value_;  // That may have been written.
  std::optional<Instant> claimed_;
  Instant checked_;
  Instant renewed_;
};

// Fails unless the store has every object that the depository points to. They are now in `former`.
Result<void> check_stock(S3& s3, const Depository& depository, const std::string& former);

}  // namespace patchfs
