// The files that tell what a server has in its object store. Below `segments/`:
//
//   objects/SEGMENT   the format, the object's key and its size; made once the store has confirmed
//   it objects/tenure    see Tenure fetched/          ranges of objects, until the daemon ends
#pragma once

#include <optional>
#include <vector>

#include "bucket/s3.h"
#include "chunks/segments.h"

namespace patchfs {

// Safe to use from any thread. What it writes is durable on return.
class Depository {
 public:
  static Depository of(const std::filesystem::path& state_directory);

  struct Object {
    std::string key;
    std::uint64_t size_bytes = 0;
  };
  // Fails with no_such_file_or_directory if the store does not have that segment.
  [[nodiscard]] Result<Object> find(SegmentId segment) const;
  [[nodiscard]] bool has(SegmentId segment) const;
  [[nodiscard]] Result<std::vector<SegmentId>> list() const;
  [[nodiscard]] Result<void> add(SegmentId segment, const Object& object) const;
  [[nodiscard]] Result<void> remove(SegmentId segment) const;

  // For files of words, the first of which is the format.
  static Result<std::vector<std::string>> read_words(const std::filesystem::path& file,
                                                     std::size_t count);
  static Result<void> write_words(const std::filesystem::path& file,
                                  const std::vector<std::string>& words);

  [[nodiscard]] Result<S3> connect(const Bucket& bucket, const std::stop_token& stop) const;

  [[nodiscard]] const std::filesystem::path& segments() const { return segments_; }
  [[nodiscard]] std::filesystem::path local_copy(SegmentId segment) const;
  [[nodiscard]] std::filesystem::path objects() const { return segments_ / "objects"; }
  [[nodiscard]] std::filesystem::path tenure() const { return objects() / "tenure"; }
  [[nodiscard]] std::filesystem::path fetched() const { return segments_ / "fetched"; }

 private:
  std::filesystem::path segments_;
  std::filesystem::path credentials_directory_;
};

std::string random_word();

}  // namespace patchfs
