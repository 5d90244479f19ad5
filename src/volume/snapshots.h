// Snapshots by the names that users read.
#pragma once

#include "core/result.h"
#include "crypto/volume_key.h"
#include "tree/state.h"

namespace patchfs {

constexpr ByteView kSnapshotsName = ".snapshots";

struct NamedSnapshot {
  Bytes name;  // If sites gave one name to several, all but the first end in ~2, ~3 and so on.
  Bytes sealed_name;
  Stamp stamp;
  std::uint64_t slot = 0;  // Below 2^62, and rising in the order of a scan.
};

class Snapshots {
 public:
  Snapshots(const View& tree, const VolumeKey& key) : tree_(tree), key_(key) {}

  // While `visit` returns true.
  void scan(absl::FunctionRef<bool(const NamedSnapshot&)> visit) const;
  [[nodiscard]] std::optional<NamedSnapshot> find(ByteView name) const;

  // The changes to issue.
  [[nodiscard]] Result<Snapshot> creation(ByteView name) const;
  [[nodiscard]] Result<Snapshot> deletion(ByteView name) const;

 private:
  void scan(ByteView prefix, absl::FunctionRef<bool(const NamedSnapshot&)> visit) const;

  const View& tree_;
  const VolumeKey& key_;
};

}  // namespace patchfs
