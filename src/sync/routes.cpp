#include "sync/routes.h"

#include <algorithm>

namespace patchfs {
namespace {

constexpr std::uint32_t kNoWay = 64;  // Hops.

// A server that cannot store the bytes is the last to fetch them for its site.
std::uint64_t rank(NodeId origin, NodeId server, bool is_full) {
  return is_full ? 0 : checksum(make_key(origin, server)) | 1;
}

}  // namespace

// What one peer has of one log.
struct Routes::Offer {
  const Peer* peer = nullptr;
  std::uint32_t hops = kNoWay;  // That it would be from its origin here.
  bool has_patches = false;
  bool has_promise = false;
  bool is_current = false;
  bool imports = false;

  [[nodiscard]] bool has_news() const { return has_patches || has_promise; }
  [[nodiscard]] bool is_useful() const { return hops < kNoWay || has_news(); }
  [[nodiscard]] auto merit() const {
    return std::tuple(kNoWay - hops, hops == kNoWay && has_patches,
                      hops == kNoWay && !has_patches && has_promise, is_current);
  }
};

Route Routes::of(NodeId origin) const {
  if (origin == logs_.self()) return {.hops = 1};
  const auto state = states_.find(origin);
  return state == states_.end() ? Route{} : state->second.route;
}

bool Routes::is_lost(NodeId origin, Instant now) const {
  const auto state = states_.find(origin);
  return state != states_.end() && state->second.route.hops == 0 &&
         now - state->second.routed > tuning_.silence;
}

std::size_t Routes::count_from(NodeId peer) const {
  return std::ranges::count_if(
      states_, [&](const auto& state) { return state.second.route.source == peer; });
}

void Routes::choose_home(std::span<const Peer* const> connected) {
  const auto merit = [&](const Peer* peer) {
    return std::tuple(!peer->report.copy_after, !peer->report.full, peer->is_near,
                      peer->node == home_, rank(logs_.self(), peer->node, false));
  };
  home_ = connected.empty() ? std::nullopt
                            : std::optional(std::ranges::max(connected, {}, merit)->node);
}

void Routes::choose(std::span<const Peer* const> connected, bool is_full, Instant now) {
  if (logs_.own().member.cache) choose_home(connected);
  if (!mates_due_) {
    const auto is_mate = [&](const auto& log) {
      return log.first != logs_.self() && log.second.is_server() &&
             log.second.member.site == logs_.own().member.site;
    };
    mates_due_ = std::ranges::any_of(logs_.all(), is_mate) ? now + tuning_.heartbeat : now;
  }
  std::vector<Offer> offers;
  for (const auto& [origin, log] : logs_.all()) {
    if (origin == logs_.self()) continue;
    State& state = states_.try_emplace(origin, State{.routed = now}).first->second;
    const std::uint64_t promise = frontiers_.latest(origin).promise.serial;
    const std::pair reached(log.held, promise);
    if (std::exchange(state.reached, reached) != reached) state.fed = now;

    // A longer way may be an echo of the one that was lost, until all have heard of the loss.
    if (state.route.hops > 0) {
      state.shortest = std::min(state.shortest.value_or(kNoWay - 1), state.route.hops);
      state.routed = now;
    } else if (now - state.routed >= 2 * tuning_.heartbeat) {
      state.shortest.reset();
    }

    offers.clear();
    for (const Peer* peer : log.is_over() ? connected.first(0) : connected) {
      const LogReport theirs = peer->report.of(origin);
      if (theirs.lacks > log.held) continue;
      const bool leads_there = theirs.hops > 0 &&
                               theirs.hops <= state.shortest.value_or(kNoWay - 1) && !log.removal &&
                               (!theirs.wanted || peer->node == origin);
      offers.push_back({peer, leads_there ? theirs.hops + 1 : kNoWay, theirs.shown > log.held,
                        theirs.promise > promise, state.route.source == peer->node,
                        theirs.imports && !theirs.wanted});
    }
    const bool needs_cache = std::ranges::none_of(offers, [](const Offer& offer) {
      return offer.peer->log.is_server() && offer.hops < kNoWay;
    });
    std::erase_if(offers, [&, node = origin](const Offer& offer) {
      return offer.peer->log.member.cache && offer.peer->node != node &&
             !(needs_cache && offer.has_news());
    });
    const Offer* picked = pick(origin, state, offers, is_full, now);
    if (picked == nullptr) {
      state.route = {};
      state.fed = now;
      continue;
    }
    const Offer& taken = *bypass(state, *picked, offers, now);
    state.route = {taken.peer->node, picked->hops % kNoWay,
                   !taken.peer->is_near && taken.is_useful()};
  }
}

const Routes::Offer* Routes::pick(NodeId origin, State& state, std::span<const Offer> offers,
                                  bool is_full, Instant now) const {
  const Offer* near = nullptr;
  const Offer* far = nullptr;
  for (const Offer& offer : offers) {
    const Offer*& best = offer.peer->is_near ? near : far;
    if (best == nullptr || offer.merit() > best->merit()) best = &offer;
  }
  const std::optional<Instant> unclaimed = std::exchange(state.unclaimed, std::nullopt);
  if (near == nullptr) return now < mates_due_ ? nullptr : far;
  if (far == nullptr || !far->is_useful()) return near;
  const Member& self = logs_.own().member;
  if (near->hops < kNoWay && (self.cache || logs_.find(origin)->member.site == self.site))
    return near;
  if (self.cache) return far;

  // Another server's claim on a log beats ours if it is nearer to the origin, or ranks higher.
  const std::pair claim(kNoWay - far->hops, rank(origin, logs_.self(), is_full));
  bool is_outranked = false;
  for (const Offer& offer : offers) {
    if (!offer.peer->is_near || offer.peer->log.member.cache) continue;
    const std::pair theirs(offer.hops == kNoWay ? 0 : kNoWay - offer.hops + 1,
                           rank(origin, offer.peer->node, offer.peer->report.full));
    if (offer.imports && theirs > claim) return &offer;
    if (offer.has_patches && !state.route.imports) return &offer;  // It must not cross again.
    is_outranked |= theirs.second > claim.second;
  }
  if (state.route.imports || (!is_outranked && now >= mates_due_)) return far;
  // The others are in the same position, and get a moment to claim it.
  state.unclaimed = unclaimed.value_or(now);
  return now - *state.unclaimed < tuning_.heartbeat * 3 / 2 ? near : far;
}

// A source that is stuck, or holds a log back, must not keep it from coming by another way.
const Routes::Offer* Routes::bypass(State& state, const Offer& picked,
                                    std::span<const Offer> offers, Instant now) const {
  const Duration patience = 2 * tuning_.silence;
  const auto is_alternative = [&](const Offer& offer) {
    return &offer != &picked && offer.has_news();
  };
  const auto detour = std::ranges::find_if(offers, [&](const Offer& offer) {
    return is_alternative(offer) && (!state.detour || offer.peer->node == state.detour);
  });
  const bool is_sending = picked.has_news() && now - picked.peer->inlet_heard < patience;
  if (detour == offers.end() || is_sending) {
    state.fed = now;
    state.detour.reset();
  } else if (state.detour || now - state.fed > patience) {
    state.detour = detour->peer->node;
    return &*detour;
  }
  return &picked;
}

}  // namespace patchfs
