#include "bucket/trial.h"

#include <algorithm>

#include "bucket/tenure.h"

namespace patchfs {
namespace {

Result<void> try_calls(S3& s3, const std::string& key) {
  const Bytes bytes = random_word();
  PATCHFS_TRY(s3.put(key, bytes));
  const Result<Bytes> part = s3.get(key, 1, 2);
  bool is_listed = false;
  const Result<void> listed = s3.list(key, [&](const std::vector<std::string>& keys) {
    is_listed |= std::ranges::count(keys, key) > 0;
    return Result<void>();
  });
  PATCHFS_TRY(s3.remove(key));
  PATCHFS_TRY(part);
  PATCHFS_TRY(listed);
  if (is_listed && *part == bytes.substr(1, 2)) return {};
  return fail(std::errc::io_error,
              "it does not give back what it was given\nUse a store that is compatible with S3.");
}

}  // namespace

Result<void> try_bucket(const std::filesystem::path& directory, NodeId node, const Bucket& bucket,
                        const std::string& offered, const std::stop_token& stop) {
  const std::optional<Credentials> given =
      Credentials::from_environment() ? std::nullopt : Credentials::parse(offered);
  const Result<Credentials> credentials = given ? *given : Credentials::find(directory);
  PATCHFS_TRY(credentials);
  S3 s3(bucket, *credentials, stop);
  const Result<void> tried =
      try_calls(s3, fmt::format("{}/trial-{}", hex(make_key(node)), random_word())).and_then([&] {
        const Depository depository = Depository::of(directory);
        const std::string former = Tenure::bucket_of(depository).value_or(bucket).text();
        return former == bucket.text() ? Result<void>() : check_stock(s3, depository, former);
      });
  if (!tried) return fail(tried.error().code, "object-store: {}", tried.error().what);
  return given ? given->save(directory) : Result<void>();
}

}  // namespace patchfs
