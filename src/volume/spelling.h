// Names as users read them, to and from links. A copy is stored as a sealed name and a tag, and
// reads as STEM.conflict-SITE-YYYYMMDD-HHMMSS.EXTENSION, in UTC.
#pragma once

#include "crypto/volume_key.h"
#include "queue/logs.h"
#include "tree/state.h"

namespace patchfs {

class Spelling {
 public:
  Spelling(const View& tree, const VolumeKey& key, const Logs& logs)
      : tree_(tree), key_(key), logs_(logs) {}

  // Unique in its directory, and the same on every node. Requires: the link is live.
  [[nodiscard]] Bytes name_of(Id id, const Link& link) const;
  [[nodiscard]] Bytes plain_name(const Place& place) const;  // Without any tag.
  [[nodiscard]] Bytes path_of(Id id) const;                  // From the root.
  [[nodiscard]] std::string site_of(NodeId node) const;

  // The inverse of `path_of`. It follows no symlink.
  [[nodiscard]] std::optional<Id> link_of(ByteView path) const;

  // `place` holds `name`, sealed.
  [[nodiscard]] std::optional<Id> find(const Place& place, ByteView name) const;

 private:
  // Variant 0 is the short form. The others add a hash of the link's id.
  [[nodiscard]] Bytes spell(Id id, const Link& copy, std::uint64_t variant) const;

  const View& tree_;
  const VolumeKey& key_;
  const Logs& logs_;
};

}  // namespace patchfs
