#include "sync/neighbours.h"

#include <algorithm>

namespace patchfs {
namespace {

constexpr std::size_t kProbes = 2;
constexpr std::size_t kRemovedDials = 2;
constexpr std::chrono::seconds kRemovedPatience = std::chrono::days(30);

}  // namespace

bool Neighbours::choose(const Peers& peers, bool is_beat) {
  const std::set<NodeId> before = dialled_;
  const bool has_left = is_beat && std::exchange(leaving_, std::nullopt).has_value();
  std::erase_if(parted_, [&](const auto& parted) {
    return clock_.now() - parted.second > tuning_.heartbeat + tuning_.silence;
  });
  Candidates candidates;
  for (const auto& [node, peer] : peers) {
    if (peer.log.is_server() && !peer.log.member.address.empty()) {
      candidates.push_back(&peer);
    } else {
      dialled_.erase(node);
    }
  }
  if (candidates.size() > tuning_.max_dials) {
    choose_some(peers, candidates);
    if (is_beat) shed_one(peers);
  } else {
    for (const Peer* peer : candidates) {
      if (dialled_.insert(peer->node).second) tried_[peer->node] = clock_.now();
    }
  }
  dial_removed(peers);
  return has_left || dialled_ != before;
}

void Neighbours::choose_some(const Peers& peers, const Candidates& candidates) {
  const Instant now = clock_.now();
  std::erase_if(dialled_, [&](NodeId node) {
    if (peers.at(node).connected) tried_[node] = now;
    return now - tried_[node] > tuning_.silence;
  });
  const auto fill = [&](std::size_t target, absl::FunctionRef<bool(const Peer&)> suits) {
    const auto have = static_cast<std::size_t>(
        std::ranges::count_if(dialled_, [&](NodeId node) { return suits(peers.at(node)); }));
    dial_next(candidates, target - std::min(target, have), suits);
  };
  fill(tuning_.max_dials / 2, [](const Peer& peer) { return peer.is_near; });
  fill(tuning_.far_dials, [](const Peer& peer) { return !peer.is_near; });
  fill(kProbes, [&](const Peer& peer) { return routes_.is_lost(peer.node, now); });
}

// Each connection costs reports on every log. One that is dialled again after it was shed is the
// only way to somewhere, and stays as long as there is room.
void Neighbours::shed_one(const Peers& peers) {
  const Instant now = clock_.now();
  Candidates connected;
  for (const NodeId node : dialled_) {
    if (peers.at(node).connected) connected.push_back(&peers.at(node));
  }
  const auto worth = [&](const Peer* peer) {
    const bool is_new = now - peer->connected_since < tuning_.silence;
    return std::pair(is_new + peer->is_near + shed_.contains(peer->node),
                     routes_.count_from(peer->node));
  };
  const auto far = static_cast<std::size_t>(std::ranges::count(connected, false, &Peer::is_near));
  if (far <= 2 * tuning_.far_dials && connected.size() <= tuning_.max_dials) return;
  const Peer* least = std::ranges::min(connected, {}, worth);
  if (connected.size() <= tuning_.max_dials && worth(least).first > 0) return;
  leaving_ = least->node;
  dialled_.erase(least->node);
  parted_[least->node] = now;
  shed_.insert(least->node);
}

void Neighbours::dial_next(const Candidates& candidates, std::size_t count,
                           absl::FunctionRef<bool(const Peer&)> suits) {
  if (count == 0) return;
  std::vector<std::tuple<Instant, std::uint64_t, NodeId>> turns;
  for (const Peer* peer : candidates) {
    if (dials(peer->node) || parts_from(peer->node) || !suits(*peer)) continue;
    turns.emplace_back(tried_[peer->node], checksum(make_key(logs_.self(), peer->node)),
                       peer->node);
  }
  std::ranges::sort(turns);
  for (const auto& [tried, hash, node] : std::span(turns).first(std::min(count, turns.size()))) {
    dialled_.insert(node);
    tried_[node] = clock_.now();
  }
}

// A removed node that cannot dial us would never learn why no one talks to it.
void Neighbours::dial_removed(const Peers& peers) {
  std::vector<std::pair<Stamp, NodeId>> untold;
  for (const auto& [node, peer] : peers) {
    const std::optional<Removal>& removal = peer.log.removal;
    if (!removal || !peer.refusal.empty() || peer.log.member.address.empty()) continue;
    if (removal->time.seconds < clock_.wall().seconds - kRemovedPatience.count()) continue;
    const auto has_its_address = [&address = peer.log.member.address](const auto& log) {
      return !log.second.removal && log.second.member.address == address;
    };
    if (std::ranges::none_of(logs_.all(), has_its_address))
      untold.emplace_back(removal->noted, node);
  }
  std::ranges::sort(untold, std::greater{});
  untold.resize(std::min(untold.size(), kRemovedDials));
  for (const auto& [noted, node] : untold) dialled_.insert(node);
}

}  // namespace patchfs
