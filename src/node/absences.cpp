#include "node/absences.h"

#include "tree/state.h"

namespace patchfs {
namespace {

constexpr ByteView kRowPrefix = "absence ";  // Then a cache. The value is in nanoseconds.
constexpr Duration kLongestUnsaved = std::chrono::hours(1);
constexpr std::uint64_t kMaxSeconds = std::chrono::seconds(std::chrono::years(100)).count();

}  // namespace

Absences::Absence& Absences::absence_of(NodeId node) {
  const auto [absence, is_new] =
      absences_.try_emplace(node, Absence{frontiers_.latest(node).promise.serial});
  if (const auto saved =
          is_new ? rows_.get(Table::meta, make_key(kRowPrefix, node)) : std::nullopt) {
    absence->second.length = absence->second.saved = Duration(key_part<std::uint64_t>(*saved));
  }
  return absence->second;
}

std::vector<Remove> Absences::tick(const View& tree) {
  const Instant now = clock_.now();
  if (now - ticked_ < tuning_.heartbeat) return {};
  const Duration passed = now - std::exchange(ticked_, now);
  const Duration limit = std::chrono::seconds(std::min<std::uint64_t>(
      settings_of(tree).max_absence_seconds.value_or(kDefaultMaxAbsence.count()), kMaxSeconds));
  // A cache may be at work beside a server that is out of reach, which holds the frontiers anyway.
  if (!replicator_.reaches_all_servers()) all_reached_ = now;

  std::vector<Remove> removals;
  for (const auto& [node, peer] : replicator_.peers()) {
    if (!peer.log.member.cache || peer.log.removal) continue;
    const auto former = replicator_.peers().find(peer.log.member.succeeds.value_or(NodeId{}));
    if (former != replicator_.peers().end() &&
        former->second.log.removal.value_or(Removal{}).revoked) {
      removals.push_back({node});
      continue;
    }
    Absence& absence = absence_of(node);
    const std::uint64_t promise = frontiers_.latest(node).promise.serial;
    const bool is_back =
        std::exchange(absence.promise, promise) != promise || replicator_.reaches(node);
    absence.length = is_back ? Duration{} : absence.length + passed;
    if (absence.length < absence.saved ||
        absence.length - absence.saved >= std::min(limit / 64, kLongestUnsaved)) {
      absence.saved = absence.length;
      rows_.put(Table::meta, make_key(kRowPrefix, node),
                make_key(static_cast<std::uint64_t>(absence.saved.count())));
    }
    if (absence.length > limit && now - all_reached_ > tuning_.silence)
      removals.push_back({.node = node, .lapsed = true});
  }
  return removals;
}

}  // namespace patchfs
