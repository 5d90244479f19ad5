// A virtual network, as unkind as net/transport.h allows.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <vector>

#include "core/frame.h"
#include "sim/random.h"
#include "sim/timeline.h"

namespace patchfs::sim {

// A machine, as the network sees it.
class Endpoint {
 public:
  virtual ~Endpoint() = default;
  [[nodiscard]] virtual const PublicKey& transport_key() const = 0;
  [[nodiscard]] virtual const std::vector<Contact>& contacts() const = 0;  // None while it is down.
  virtual void deliver(const Frame& frame) = 0;
};

// One direction between two machines.
struct Route {
  Duration delay = std::chrono::milliseconds(5);
  Duration jitter{};
  std::uint64_t loses_one_in = 0;  // Of frames. Zero loses none.
  bool blocked = false;
  bool holds_bulk = false;  // The bulk lane loses nothing, and waits for Network::release.
  std::uint64_t carried_bytes = 0;
};

// Two machines are connected while each has the other as a contact, and one knows the other's
// address. Frames keep their order in each lane, except across a cut.
class Network {
 public:
  Network(Timeline& timeline, Random& random) : timeline_(timeline), random_(random) {}

  void attach(Endpoint& endpoint) { endpoints_.push_back(&endpoint); }
  void send(const Endpoint& from, Frame frame);

  Route& route(const Endpoint& from, const Endpoint& to) { return wires_[{&from, &to}].route; }
  // Of the frames in flight most are lost, and some arrive after later ones.
  void cut(const Endpoint& from, const Endpoint& to) { ++wires_[{&from, &to}].cuts; }
  // Cuts too.
  void block(const Endpoint& from, const Endpoint& to);
  void release(const Endpoint& from, Endpoint& to);

  struct Traffic {
    std::uint64_t frames = 0;  // Delivered.
    std::uint64_t bytes = 0;
    std::uint64_t lost = 0;  // On their way, to a cut or a lossy route.
    std::uint64_t reordered = 0;
    std::uint64_t digest = 0;  // Of each delivered frame and its time.
  };
  [[nodiscard]] const Traffic& traffic() const { return traffic_; }

 private:
  struct Wire {
    Route route;
    std::uint64_t cuts = 0;
    std::array<Instant, 2> last_arrival{};  // By lane.
    std::vector<Frame> held;
  };

  void carry(Wire& wire, Endpoint& to, Frame frame);
  void arrive(Endpoint& to, const PublicKey& key, const Frame& frame);

  Timeline& timeline_;
  Random& random_;
  std::vector<Endpoint*> endpoints_;
  // Only ever looked up: its order differs from one process to the next.
  std::map<std::pair<const Endpoint*, const Endpoint*>, Wire> wires_;
  Traffic traffic_;
};

}  // namespace patchfs::sim
