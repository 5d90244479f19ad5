#include "sync/custody.h"

#include <algorithm>

namespace patchfs {

std::size_t Custody::servers_needed() const {
  const auto servers =
      std::ranges::count_if(logs_.all(), [](const auto& log) { return log.second.is_server(); });
  return servers > 1 ? 2 : 1;
}

std::uint64_t Custody::safe(NodeId cache) const {
  const auto known = safe_.find(cache);
  return known == safe_.end() ? 0 : known->second;
}

void Custody::review(std::span<const Peer* const> connected, const Standing& own) {
  std::vector<const Report*> reports;
  for (const Peer* peer : connected) {
    if (peer->log.is_server() && !peer->report.copy_after) reports.push_back(&peer->report);
  }
  const std::size_t needed = servers_needed();
  std::vector<std::uint64_t> copies;
  for (const auto& [node, log] : logs_.all()) {
    if (!log.member.cache || log.removal) continue;
    std::uint64_t& safe = safe_[node];
    copies.assign(needed, 0);
    if (logs_.own().is_server() && own.missing == 0) copies.push_back(own.shown_of(node));
    for (const Report* report : reports) {
      const LogReport theirs = report->of(node);
      safe = std::max(safe, std::min(theirs.safe.value_or(0), own.shown_of(node)));
      if (report->missing == 0) copies.push_back(theirs.shown);
    }
    std::ranges::sort(copies, std::greater{});
    safe = std::max(safe, std::min(copies[needed - 1], own.shown_of(node)));
  }
}

}  // namespace patchfs
