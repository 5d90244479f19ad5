// From which peer each log is taken. Safety never rests on the choice.
#pragma once

#include <span>

#include "sync/frontiers.h"
#include "sync/peer.h"

namespace patchfs {

struct Route {
  std::optional<NodeId> source;
  std::uint32_t hops = 0;  // As in a LogReport.
  bool imports = false;
};

// A log comes along the shortest way from its origin, or if none leads there, from whoever has more
// of it. It enters a site through one server: the nearest to the origin, and among equals the first
// by a hash of the two, which spreads the origins over the site.
class Routes {
 public:
  Routes(const Logs& logs, const Frontiers& frontiers, const SyncTuning& tuning)
      : logs_(logs), frontiers_(frontiers), tuning_(tuning) {}

  void choose(std::span<const Peer* const> connected, bool is_full, Instant now);

  [[nodiscard]] Route of(NodeId origin) const;
  // The one server to which a cache offers its log, so that its writes cross its link once.
  [[nodiscard]] std::optional<NodeId> home() const { return home_; }
  // No way has led there for some time.
  [[nodiscard]] bool is_lost(NodeId origin, Instant now) const;
  [[nodiscard]] std::size_t count_from(NodeId peer) const;

 private:
  struct Offer;
  struct State {
    Route route;
    std::pair<std::uint64_t, std::uint64_t> reached;  // Of patches and of promises.
    Instant fed;                                      // When it last came, or no one had more.
    std::optional<NodeId> detour;
    std::optional<std::uint32_t> shortest;  // The fewest hops since no way was known,
    Instant routed;                         // and when one last was.
    std::optional<Instant> unclaimed;  // Since when it could be imported, and no server here does.
  };

  void choose_home(std::span<const Peer* const> connected);
  [[nodiscard]] const Offer* pick(NodeId origin, State& state, std::span<const Offer> offers,
                                  bool is_full, Instant now) const;
  const Offer* bypass(State& state, const Offer& picked, std::span<const Offer> offers,
                      Instant now) const;

  const Logs& logs_;
  const Frontiers& frontiers_;
  SyncTuning tuning_;
  std::map<NodeId, State> states_;
  std::optional<NodeId> home_;
  std::optional<Instant> mates_due_;  // After a start, the site's other servers are heard by then.
};

}  // namespace patchfs
