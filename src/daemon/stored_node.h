// A Node on the keys, the database and the segments of a state directory.
#pragma once

#include <absl/functional/function_ref.h>

#include <memory>

#include "bucket/bucket_segments.h"
#include "daemon/crew.h"
#include "daemon/state_directory.h"
#include "node/node.h"

namespace patchfs {

class StoredNode {
 public:
  // Makes the store in a directory that has the keys, and commits what `start` does to the node.
  static Result<void> create(const StateDirectory& directory, absl::FunctionRef<void(Node&)> start);

  static Result<std::unique_ptr<StoredNode>> open(const StateDirectory& directory);

  [[nodiscard]] Node& node() { return node_; }
  [[nodiscard]] const Identity& identity() const { return identity_; }
  [[nodiscard]] Database& database() { return *database_; }
  [[nodiscard]] BucketSegments& segments() { return *segments_; }
  void start_crew() {
    if (key_) crew_.start();  // All its work needs the key.
  }
  [[nodiscard]] const Clock& clock() const { return clock_; }

 private:
  using OpenDatabase = Result<std::unique_ptr<Database>>(const std::filesystem::path&);
  static Result<std::unique_ptr<StoredNode>> load(const StateDirectory& directory,
                                                  OpenDatabase* open_database);

  StoredNode(const Secret& node_seed, const std::optional<Secret>& volume_key,
             std::unique_ptr<Database> database, std::unique_ptr<BucketSegments> segments,
             std::uint64_t cache_bytes);

  Identity identity_;
  std::optional<VolumeKey> key_;
  SystemClock clock_;
  std::unique_ptr<Database> database_;
  std::unique_ptr<BucketSegments> segments_;
  Crew crew_;
  Environment environment_;
  Node node_;
};

}  // namespace patchfs
