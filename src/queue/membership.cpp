#include "queue/membership.h"

#include <algorithm>

#include "tree/state.h"

namespace patchfs {

Bytes warrant_text(const Member& newcomer) {
  return make_key(ByteView("patchfs warrant"), newcomer.signing_key, newcomer.transport_key);
}

bool is_warranted(const Member& newcomer, const Recovery& recovery) {
  return newcomer.warrant && newcomer.role() == Role::server &&
         is_signed_by(recovery.signing_key, warrant_text(newcomer), *newcomer.warrant);
}

bool Membership::concerns(const Patch& patch) {
  return std::holds_alternative<Member>(patch.change) ||
         std::holds_alternative<Remove>(patch.change) ||
         std::holds_alternative<Acknowledge>(patch.change) ||
         std::holds_alternative<Settings>(patch.change);
}

void Membership::note(const Patch& patch, const Stamp& highest) {
  if (const auto* member = std::get_if<Member>(&patch.change)) enrol(*member, patch, highest);
  if (const auto* removal = std::get_if<Remove>(&patch.change)) remove(*removal, patch, highest);
  if (const auto* word = std::get_if<Acknowledge>(&patch.change)) {
    logs_.edit(patch.stamp.node).acknowledged = {patch.id.number, word->removed};
    if (patch.stamp.node == logs_.self()) is_on_notice_ = false;
  } else {
    logs_.note_roster_change();
  }
}

void Membership::enrol(const Member& member, const Patch& patch, const Stamp& highest) {
  if (logs_.find(member.id()) != nullptr) {
    if (member.id() == patch.stamp.node) logs_.edit(member.id()).member.address = member.address;
    return;
  }
  // Any recovery key will do. The sponsor may not have heard of a later one, and all must agree.
  const auto admits = [&](const Recovery& recovery) { return is_warranted(member, recovery); };
  if (logs_.all().at(patch.stamp.node).member.keyless &&
      std::ranges::none_of(settings_of(tree_).recoveries, admits)) {
    return;
  }
  logs_.set({.member = member, .floor = patch.stamp, .noted = highest});
  const Log* former = member.succeeds ? logs_.find(*member.succeeds) : nullptr;
  if (former != nullptr && former->removal) logs_.edit(former->member.id()).removal->lapsed = false;
}

void Membership::remove(const Remove& remove, const Patch& patch, const Stamp& highest) {
  if (logs_.find(remove.node) == nullptr) return;
  std::optional<Removal>& removal = logs_.edit(remove.node).removal;
  if (remove.notice) {
    is_on_notice_ |= !removal && remove.node == logs_.self();
    return;
  }
  if (!removal) removal = {patch.stamp.node, patch.time, highest, remove.lapsed};
  removal->lapsed &= remove.lapsed;
  removal->revoked |= !remove.lapsed;
}

const Membership::Removed& Membership::removed() const {
  if (removed_.changes == logs_.roster_changes()) return removed_;
  removed_ = {logs_.roster_changes()};
  for (const auto& [node, log] : logs_.all()) {
    if (!log.removal) continue;
    removed_.sum += static_cast<std::uint64_t>(node);
    removed_.has_open_log |= !log.end;
  }
  return removed_;
}

std::optional<Acknowledge> Membership::owed() const {
  if (!is_on_notice_ && logs_.own().acknowledged.removed == removed().sum) return std::nullopt;
  return Acknowledge{removed().sum};
}

bool Membership::awaits(const Log& log) const {
  return removed().has_open_log && !log.removal &&
         (log.acknowledged.removed != removed().sum || log.acknowledged.number > log.shown);
}

void Membership::close_logs() {
  if (!removed().has_open_log || logs_.own().removal) return;
  if (std::ranges::any_of(logs_.all(), [&](const auto& log) { return awaits(log.second); })) return;
  for (const auto& [node, log] : logs_.all()) {
    if (log.removal && !log.end) logs_.edit(node).end = log.shown;
  }
  logs_.note_roster_change();
}

}  // namespace patchfs
