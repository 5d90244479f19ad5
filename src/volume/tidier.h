// Removes the copies that turn out to hold the same bytes as their winner.
#pragma once

#include <absl/container/flat_hash_map.h>

#include "volume/reader.h"
#include "volume/writer.h"

namespace patchfs {

// Passes over the volume's copies in slices. Only the node that wrote a winner, or its heir,
// removes its twin.
class Tidier {
 public:
  struct Parts {
    const View& tree;
    const Logs& logs;
    Files& files;
    Reader& reader;
    Writer& writer;
    const VolumeKey& key;
    const Clock& clock;
  };
  Tidier(Parts parts, const VolumeTuning& tuning) : parts_(parts), tuning_(tuning) {}

  // Something has happened that may have made two files equal.
  void nudge() { wanted_ = true; }

  // Returns when to call again, if there is more to do.
  std::optional<Instant> tick();

 private:
  struct Side {
    Id id;
    Link link;
    Inode inode;
    Version version;
  };
  enum class Likeness : std::uint8_t { same, different, undecided };

  [[nodiscard]] std::optional<Side> closed_file(Id link) const;
  bool examine(Id link);
  Likeness compare(const Side& copy, const Side& winner);
  Likeness compare_bytes(const Version& one, const Version& other, std::uint64_t& offset);

  Parts parts_;
  VolumeTuning tuning_;
  bool wanted_ = true;
  std::optional<Bytes> cursor_;  // While a pass is under way.
  Instant next_pass_;
  Duration rest_{};
  // How far pairs of contents are equal, so that no byte is compared twice. Each pass forgets the
  // pairs that it did not meet.
  absl::flat_hash_map<Bytes, std::uint64_t> compared_;
  absl::flat_hash_map<Bytes, std::uint64_t> compared_before_;
};

}  // namespace patchfs
