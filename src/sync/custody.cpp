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

std::uint64_t Custody::kept(NodeId cache) const {
  const auto range = durable_.find(cache);
  return range != durable_.end() && range->second.after <= safe(cache) ? range->second.through : 0;
}

void Custody::raise(NodeId cache, std::uint64_t number) {
  std::uint64_t& safe = safe_[cache];
  safe = std::max(safe, std::min(number, logs_.find(cache)->shown));
}

Custody::Range Custody::search(NodeId node, const Log& log) {
  Range& range = searches_[node].range;
  auto& gaps = searches_[node].gaps;
  if (chunks_.usage().missing_chunks == 0) range = {0, log.shown};
  const std::uint64_t known = std::max(log.dropped, safe(node));
  if (range.through < known) range = {known, known};
  while (range.through < std::min(log.shown, log.held)) {
    Patch patch = logs_.patch(node, ++range.through);
    for (const Extent& extent : extents_of(patch)) {
      if (extent.chunk) patch.chunks.push_back(*extent.chunk);
    }
    for (const ChunkId& chunk : patch.chunks) {
      if (chunks_.is_missing(chunk)) gaps.emplace_back(range.through, chunk);
    }
  }
  while (!gaps.empty() &&
         (gaps.front().first <= safe(node) || !chunks_.is_missing(gaps.front().second)))
    gaps.pop_front();
  return {range.after, gaps.empty() ? range.through : gaps.front().first - 1};
}

void Custody::freeze() {
  if (logs_.find(logs_.self()) == nullptr || !logs_.own().is_server()) return;
  for (const auto& [node, log] : logs_.all()) {
    if (log.member.cache && !log.removal) frozen_[node] = search(node, log);
  }
}

void Custody::review(std::span<const Peer* const> connected) {
  std::vector<const Report*> reports;
  for (const Peer* peer : connected) {
    if (peer->log.is_server()) {
      reports.push_back(&peer->report);
    } else {
      raise(peer->node, peer->report.of(peer->node).safe.value_or(0));
    }
  }
  const std::size_t needed = servers_needed();
  std::vector<std::uint64_t> copies;
  for (const auto& [node, log] : logs_.all()) {
    if (!log.member.cache || log.removal) continue;
    copies.assign(needed, 0);
    for (const Report* report : reports) {
      const LogReport theirs = report->of(node);
      raise(node, theirs.safe.value_or(0));
      copies.push_back(theirs.kept);
    }
    copies.push_back(kept(node));
    std::ranges::sort(copies, std::greater{});
    raise(node, copies[needed - 1]);
  }
}

}  // namespace patchfs
