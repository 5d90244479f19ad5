#include "sim/network.h"

#include <algorithm>

#include "crypto/hash.h"
#include "sim/violation.h"

namespace patchfs::sim {
namespace {

const Contact* find_contact(const Endpoint& endpoint, const PublicKey& key) {
  const auto found = std::ranges::find(endpoint.contacts(), key, &Contact::key);
  return found == endpoint.contacts().end() ? nullptr : &*found;
}

bool are_connected(const Endpoint& one, const Endpoint& other) {
  const Contact* const there = find_contact(one, other.transport_key());
  const Contact* const back = find_contact(other, one.transport_key());
  return there && back && !(there->address.empty() && back->address.empty());
}

}  // namespace

void Network::send(const Endpoint& from, Frame frame) {
  if (frame.bytes.size() > kMaxFrameBytes) {
    throw Violation("limits", "a frame has {} bytes", frame.bytes.size());
  }
  // A clone has its original's key, and either may hold the connection.
  Endpoint* to = nullptr;
  for (Endpoint* each : endpoints_) {
    const bool answers = each->transport_key() == frame.peer && are_connected(from, *each);
    if (answers && (to == nullptr || random_.one_in(2))) to = each;
  }
  if (to == nullptr) return;
  Wire& wire = wires_[{&from, to}];
  if (wire.route.blocked) return;
  frame.peer = from.transport_key();
  if (wire.route.loses_one_in != 0 && random_.one_in(wire.route.loses_one_in)) {
    ++traffic_.lost;
  } else if (wire.route.holds_bulk && frame.lane == Lane::bulk) {
    wire.held.push_back(std::move(frame));
  } else {
    carry(wire, *to, std::move(frame));
  }
}

void Network::block(const Endpoint& from, const Endpoint& to) {
  if (!std::exchange(route(from, to).blocked, true)) cut(from, to);
}

void Network::release(const Endpoint& from, Endpoint& to) {
  Wire& wire = wires_[{&from, &to}];
  wire.route.holds_bulk = false;
  for (Frame& frame : std::exchange(wire.held, {})) carry(wire, to, std::move(frame));
}

void Network::carry(Wire& wire, Endpoint& to, Frame frame) {
  wire.route.carried_bytes += frame.bytes.size();
  Instant& last = wire.last_arrival[static_cast<std::size_t>(frame.lane)];
  last = std::max(last, timeline_.now() + wire.route.delay + random_.up_to(wire.route.jitter));
  timeline_.at(last, [this, &wire, &to, key = to.transport_key(), cuts = wire.cuts,
                      frame = std::move(frame)] {
    if (cuts == wire.cuts) {
      arrive(to, key, frame);
    } else if (wire.route.blocked || !random_.one_in(4)) {
      ++traffic_.lost;
    } else {
      ++traffic_.reordered;
      timeline_.after(random_.up_to(8 * wire.route.delay),
                      [this, &to, key, frame] { arrive(to, key, frame); });
    }
  });
}

void Network::arrive(Endpoint& to, const PublicKey& key, const Frame& frame) {
  if (to.transport_key() != key || !find_contact(to, frame.peer)) return;
  ++traffic_.frames;
  traffic_.bytes += frame.bytes.size();
  traffic_.digest = checksum(frame.bytes, traffic_.digest + timeline_.elapsed().count());
  to.deliver(frame);
}

}  // namespace patchfs::sim
