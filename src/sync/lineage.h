// Finding restored backups and clones by what peers report.
#pragma once

#include "sync/frontiers.h"
#include "sync/peer.h"

namespace patchfs {

// Two state directories with one key could give two patches one number. The one that is not the
// latest is *superseded*: once it has proof of that it talks to no one again, not even to members
// that know no better.
class Lineage {
 public:
  Lineage(Buffer& rows, const Logs& logs, const Frontiers& frontiers, const Clock& clock,
          std::uint64_t incarnation, Duration longest_delay);

  // Sets the peer's findings and its `split`. `changed` is what its report has just said of logs.
  void examine(Peer& peer, std::span<const LogReport> changed, bool whole);

  // Since when this node has known it, or the start of time if it did before this start.
  [[nodiscard]] const std::optional<Instant>& superseded() const { return superseded_; }

 private:
  void note_passed();
  [[nodiscard]] Restored find_restored(const Peer& peer);
  [[nodiscard]] std::string describe_split(const Peer& peer) const;

  Buffer& rows_;
  const Logs& logs_;
  const Frontiers& frontiers_;
  const Clock& clock_;
  std::uint64_t incarnation_;
  std::optional<Instant> superseded_;

  // News of a peer can overtake its report by another way. So a report is held only to what every
  // member had some time ago.
  Duration longest_delay_;
  Marks long_passed_;
  Marks passed_;
  Instant passed_noted_;
};

// The incarnation that learnt that its node is superseded, if any did.
std::optional<std::uint64_t> superseded_incarnation(const Rows& rows);

constexpr std::string_view kRejoinRemedy =
    "Stop patchfsd, and run `sitectl rejoin DIR TOKEN` with a token from a member. That keeps what "
    "was written here.";

}  // namespace patchfs
