// The thread that changes the object store.
#pragma once

#include <thread>

#include "bucket/health.h"
#include "bucket/shelf.h"
#include "bucket/tenure.h"

namespace patchfs {

// It uploads the segments that are final, deletes the objects of those that are gone, and finds
// out when a store that was down is back.
class Uploader {
 public:
  struct Parts {
    const Depository& depository;
    Segments& disk;
    Shelf& shelf;
    Health& health;
    std::mutex& removal;  // Held while a segment is removed, or found to be uploaded.
  };
  // Without a tenure it changes nothing.
  Uploader(Bucket bucket, std::optional<Tenure> tenure, const Parts& parts);

  // These are safe from any thread.
  void tend(SegmentId first_open, absl::FunctionRef<bool(SegmentId)> is_used);  // As in Depot.
  void doom(std::string key);
  void begin_audit();  // As in Depot.
  std::optional<Result<std::uint64_t>> audited();

 private:
  // What was moved out of an object is in the store before that goes, unless the store is full.
  struct Doomed {
    std::string key;
    SegmentId after{};  // The newest segment, when it was doomed.
  };

  // An object that no segment points to.
  struct Stray {
    SegmentId segment{};
    std::string key;
  };

  void work(const std::stop_token& stop);
  Result<void> take_stock();
  Result<void> round(S3& s3);
  Result<void> delete_due(S3& s3, Instant end);
  Result<void> upload_due(S3& s3, Instant end);
  Result<void> upload(S3& s3, SegmentId segment, ByteView bytes);

  Result<void> find_orphans(S3& s3);
  Result<void> adopt_strays(S3& s3);
  Result<void> audit(S3& s3, Instant end);
  void end_audit(Result<std::uint64_t> outcome);
  [[nodiscard]] Result<Bytes> read_copy(SegmentId segment) const;
  [[nodiscard]] bool is_due(const Doomed& doomed) const;

  const Bucket bucket_;
  std::optional<Tenure> tenure_;
  Parts parts_;
  bool is_up_ = true;
  bool seeks_orphans_ = true;
  bool is_refusing_ = false;  // The last upload failed.
  std::optional<std::vector<SegmentId>> unaudited_;
  std::uint64_t mended_ = 0;
  std::vector<SegmentId> unsent_;
  SegmentId newest_{};
  std::deque<Doomed> doomed_;
  SegmentId first_unfinished_{};  // When stock was last taken.

  std::mutex mutex_;  // Guards the next few.
  std::condition_variable_any stirred_;
  bool has_news_ = false;
  SegmentId first_open_{};
  std::vector<std::string> newly_doomed_;
  std::vector<Stray> strays_;
  std::vector<Stray> needed_strays_;
  bool wants_audit_ = false;
  std::optional<Result<std::uint64_t>> audited_;

  std::jthread thread_;  // Last, so that it ends first.
};

}  // namespace patchfs
