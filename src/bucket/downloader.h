// The threads that fetch what is queued on the shelf.
#pragma once

#include <thread>

#include "bucket/health.h"
#include "bucket/shelf.h"

namespace patchfs {

class Downloader {
 public:
  Downloader(Bucket bucket, const Depository& depository, Shelf& shelf, Health& health);
  ~Downloader();

 private:
  void work(const std::stop_token& stop);
  Result<void> fetch(S3& s3, const Depot::Range& range);

  const Bucket bucket_;
  const Depository& depository_;
  Shelf& shelf_;
  Health& health_;
  std::vector<std::jthread> threads_;
};

// Whether the store answers at all.
Result<void> probe(S3& s3);

}  // namespace patchfs
