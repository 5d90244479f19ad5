#include "sync/lineage.h"

#include <algorithm>

namespace patchfs {
namespace {

constexpr ByteView kSupersededKey = "superseded";  // The value is the incarnation that found out.

}  // namespace

Lineage::Lineage(Buffer& rows, const Logs& logs, const Frontiers& frontiers, const Clock& clock,
                 std::uint64_t incarnation, Duration longest_delay)
    : rows_(rows),
      logs_(logs),
      frontiers_(frontiers),
      clock_(clock),
      incarnation_(incarnation),
      longest_delay_(longest_delay) {
  if (superseded_incarnation(rows)) superseded_.emplace();
  note_passed();
  long_passed_ = passed_;
}

void Lineage::note_passed() {
  long_passed_ = std::exchange(passed_, {});
  for (const auto& [node, log] : logs_.all()) passed_.push_back({node, log.passed});
  passed_noted_ = clock_.now();
}

std::optional<std::uint64_t> superseded_incarnation(const Rows& rows) {
  const std::optional<ByteView> value = rows.get(Table::meta, kSupersededKey);
  return value ? std::optional(key_part<std::uint64_t>(*value)) : std::nullopt;
}

void Lineage::examine(Peer& peer, std::span<const LogReport> changed, bool whole) {
  // Of two that hold a log, the one with more of it can compare.
  const auto has_branched = [&](const LogReport& theirs) {
    const Log* log = logs_.find(theirs.node);
    return log != nullptr && !log->end && theirs.node != logs_.self() && theirs.chain &&
           theirs.held <= log->held && !logs_.agrees(theirs.node, theirs.held, *theirs.chain);
  };
  if (whole) peer.branched.reset();
  if (const auto log = std::ranges::find_if(changed, has_branched); log != changed.end()) {
    peer.branched = log->node;
  }
  if (clock_.now() - passed_noted_ > longest_delay_) note_passed();
  peer.restored = find_restored(peer);
  peer.split = describe_split(peer);
}

Restored Lineage::find_restored(const Peer& peer) {
  const LogReport mine = peer.report.of(logs_.self());
  const bool has_other_patches = mine.chain && !logs_.agrees(mine.node, mine.held, *mine.chain);
  // A keyless server's bare word is no proof.
  const bool is_proved = (peer.report.yours && frontiers_.has_forgotten(*peer.report.yours)) ||
                         (has_other_patches && !peer.log.member.keyless);
  if (is_proved && !superseded_) {
    superseded_ = clock_.now();
    rows_.put(Table::meta, Bytes(kSupersededKey), make_key(incarnation_));
  }
  if (superseded_ || has_other_patches) return Restored::sender;

  const auto was_dropped = [&](const LogReport& theirs) {
    const Log* log = logs_.find(theirs.node);
    return log != nullptr && !log->removal && theirs.held < log->passed &&
           includes(long_passed_, {theirs.node, theirs.held + 1});
  };
  return std::ranges::any_of(peer.report.logs, was_dropped) ? Restored::receiver
                                                            : Restored::neither;
}

// Often only one of the two has the evidence, so each heeds the other's finding too.
std::string Lineage::describe_split(const Peer& peer) const {
  if (peer.restored == Restored::sender || peer.report.restored == Restored::receiver) {
    return fmt::format(
        "it remembers more of this node than this node does: this state directory is a restored "
        "backup or a clone\n{}",
        kRejoinRemedy);
  }
  if (peer.restored == Restored::receiver || peer.report.restored == Restored::sender) {
    return "it has lost what it once held: its state directory is a restored backup or a clone\n"
           "Stop its daemon, and run `sitectl rejoin` there.";
  }
  const std::optional<NodeId> branched = peer.branched ? peer.branched : peer.report.branched;
  if (!branched) return {};
  const Log* log = logs_.find(*branched);
  return fmt::format(
      "it took other patches from a restored backup or a clone of {} than this node "
      "did\n{}",
      log == nullptr ? "a member" : log->member.name, kBranchRemedy);
}

}  // namespace patchfs
