// The part of S3 that segments need.
#pragma once

#include <absl/functional/function_ref.h>

#include <chrono>
#include <memory>
#include <stop_token>
#include <vector>

#include "bucket/credentials.h"
#include "core/bytes.h"

namespace patchfs {

// http[s]://HOST[:PORT]/BUCKET[/PREFIX]
struct Bucket {
  std::string url;     // Through BUCKET.
  std::string prefix;  // Empty, or with a slash at its end.

  static Result<Bucket> parse(std::string_view text);
  [[nodiscard]] std::string text() const;
};

// One connection, for one thread. Keys are below the prefix, and need no escaping.
//
// What S3 says may pass is tried again, with back-off. A call fails with no_such_file_or_directory
// if the object is gone or too short, with network_down if the store cannot be reached, and else
// with io_error.
class S3 {
 public:
  S3(Bucket bucket, Credentials credentials, std::stop_token stop);
  S3(S3&& other) noexcept;
  S3& operator=(S3&& other) noexcept;
  ~S3();

  // The store checks the bytes against their checksums.
  Result<void> put(const std::string& key, ByteView bytes);
  Result<Bytes> get(const std::string& key);
  // Hands over the range in order, from its start again after a failure. `take` returns false to
  // end it.
  using Take = absl::FunctionRef<bool(std::uint64_t at, ByteView bytes)>;
  Result<void> get(const std::string& key, std::uint64_t offset, std::uint64_t length, Take take);
  Result<Bytes> get(const std::string& key, std::uint64_t offset, std::uint64_t length);
  Result<void> remove(const std::string& key);

  // A page at a time, while `visit` succeeds.
  using Visit = absl::FunctionRef<Result<void>(const std::vector<std::string>&)>;
  Result<void> list(const std::string& prefix, Visit visit);

 private:
  struct Call;
  struct Cleanup {
    void operator()(void* handle) const;
  };

  Result<void> perform(Call& call);
  Result<void> attempt(Call& call);

  Bucket bucket_;
  Credentials credentials_;
  std::stop_token stop_;
  std::unique_ptr<void, Cleanup> curl_;
};

// False if it was stopped meanwhile.
bool pause(const std::stop_token& stop, std::chrono::nanoseconds span);

}  // namespace patchfs
