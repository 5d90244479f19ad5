// Segments on the local disk and, once they are final, in an object store.
#pragma once

#include <set>

#include "bucket/downloader.h"
#include "bucket/uploader.h"
#include "chunks/disk_segments.h"

namespace patchfs {

// Without a store it is just the disk. Until `configure` it starts no thread and has no depot, and
// a read waits for the store: that is how a rejoin reads its former node.
class BucketSegments final : public Segments, Depot {
 public:
  static Result<std::unique_ptr<BucketSegments>> open(Depository depository, NodeId node);
  ~BucketSegments() override;

  // Without a `url`, what an earlier store holds is still read from there.
  Result<void> configure(const std::string& url, std::uint64_t cache_bytes);
  // When it is readable, call `take_news` and Node::note_depot_news.
  [[nodiscard]] int fd() const { return health_.fd(); }
  void take_news() const { health_.take_news(); }

  [[nodiscard]] Result<void> append(SegmentId segment, ByteView bytes) override {
    return disk_->append(segment, bytes);
  }
  [[nodiscard]] Result<void> sync(SegmentId segment) override { return disk_->sync(segment); }
  [[nodiscard]] Result<void> remove(SegmentId segment) override;
  [[nodiscard]] Result<Bytes> read(SegmentId segment, std::uint64_t offset,
                                   std::size_t length) override;
  [[nodiscard]] Result<Bytes> read_local(SegmentId segment, std::uint64_t offset,
                                         std::size_t length) override;
  [[nodiscard]] Result<std::uint64_t> size(SegmentId segment) override;
  [[nodiscard]] Result<std::vector<SegmentId>> list() override;
  [[nodiscard]] Space space() override { return disk_->space(); }
  [[nodiscard]] Depot* depot() override { return downloader_ ? this : nullptr; }

 private:
  using Wanted = std::map<std::pair<SegmentId, std::uint64_t>, std::uint64_t>;  // Their lengths.

  BucketSegments(Depository depository, NodeId node, std::unique_ptr<DiskSegments> disk);

  [[nodiscard]] Reach reach(const Range& range) override;
  void summon(const Range& range) override;
  bool distrust(const Range& range) override;
  void tend(SegmentId first_open, absl::FunctionRef<bool(SegmentId)> is_used) override;
  [[nodiscard]] Outlook outlook() override;
  void begin_audit() override { uploader_->begin_audit(); }
  [[nodiscard]] std::optional<Result<std::uint64_t>> audited() override {
    return uploader_->audited();
  }

  Result<Bytes> read_copy(const Range& range);
  Result<Bytes> read_waiting(const std::string& key, const Range& range);
  Result<Bytes> hurry(const Range& range);

  const Depository depository_;
  const NodeId node_;
  const std::unique_ptr<DiskSegments> disk_;
  Health health_;
  Shelf shelf_{depository_};
  std::string url_;
  std::optional<Result<S3>> waiting_connection_;

  // Until the next `tend`.
  Wanted urgent_;
  Wanted wanted_;
  std::uint64_t wanted_bytes_ = 0;
  std::optional<SegmentId> last_away_;

  std::mutex removal_;  // Also guards `uploader_` against the committing thread.
  std::unique_ptr<Uploader> uploader_;
  std::unique_ptr<Downloader> downloader_;
};

}  // namespace patchfs
