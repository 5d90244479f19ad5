#include "net/peer.h"

namespace patchfs {
namespace {

constexpr std::array kLanes{Lane::urgent, Lane::bulk};

}  // namespace

Line* Peer::Route::choose() {
  if (!is_open(chosen)) chosen = dialer && is_open(dialer->line()) ? dialer->line() : accepted;
  return is_open(chosen) ? chosen.get() : nullptr;
}

Peer::~Peer() {
  for (const Route& each : routes_) {
    if (each.accepted) each.accepted->close();
  }
}

void Peer::set_address(const std::string& address) {
  if (address == address_) return;
  address_ = address;
  const Result<Address> parsed = parse_address(address);
  for (const Lane lane : kLanes) {
    route(lane).dialer.reset();
    if (parsed) route(lane).dialer.emplace(hub_, key_, *parsed, lane);
  }
}

void Peer::accept(Lane lane, std::shared_ptr<Line> line) {
  close_all_but(line->incarnation());
  std::shared_ptr<Line>& accepted = route(lane).accepted;
  if (accepted) accepted->close();
  accepted = std::move(line);
}

void Peer::send(Lane lane, Bytes frame) {
  Route& to = route(lane);
  // Lines open only during a poll, which ends by releasing what waits. So this overtakes nothing.
  if (Line* const line = to.choose()) {
    line->send(frame);
  } else if (expects_line(lane) &&
             to.waiting_bytes + queued_size(frame) <= hub_.limits.max_queued_bytes) {
    to.waiting_bytes += queued_size(frame);
    to.waiting.push_back(std::move(frame));
  }
}

void Peer::poll(std::vector<Frame>& frames) {
  for (const Lane lane : kLanes) {
    std::optional<Dialer>& dialer = route(lane).dialer;
    if (!dialer) continue;
    dialer->poll([&](const Message& message) {
      if (message.kind == Message::Kind::frame) {
        frames.push_back({key_, lane, Bytes(message.body)});
      } else if (message.kind == Message::Kind::hello && dialer->line()->is_open()) {
        dialer->line()->set_incarnation(message.body);
        close_all_but(message.body);
      }
    });
  }
  for (const Lane lane : kLanes) release_waiting(lane);
}

void Peer::beat() {
  for (const Lane lane : kLanes) {
    if (route(lane).dialer) route(lane).dialer->beat();
    release_waiting(lane);
  }
}

// A peer dials both lanes together, so when one is up the other is about to be.
bool Peer::expects_line(Lane lane) {
  const std::optional<Dialer>& dialer = route(lane).dialer;
  const Lane other = lane == Lane::urgent ? Lane::bulk : Lane::urgent;
  return (dialer && dialer->is_dialling()) || route(other).choose() != nullptr;
}

// If the peer's machine went down, nothing else tells us that the lines to its former self are
// dead.
void Peer::close_all_but(ByteView incarnation) {
  const auto close_if_other = [incarnation](const std::shared_ptr<Line>& line) {
    if (line && !line->incarnation().empty() && line->incarnation() != incarnation) line->close();
  };
  for (const Route& each : routes_) {
    close_if_other(each.accepted);
    if (each.dialer) close_if_other(each.dialer->line());
  }
}

// Sends the waiting frames if a line has come, and drops them if none is coming.
void Peer::release_waiting(Lane lane) {
  Route& to = route(lane);
  if (to.waiting.empty()) return;
  Line* const line = to.choose();
  if (line == nullptr && expects_line(lane)) return;
  std::vector<Bytes> frames = std::exchange(to.waiting, {});
  to.waiting_bytes = 0;
  if (line == nullptr) return;
  for (Bytes& frame : frames) line->send(std::exchange(frame, {}));
}

}  // namespace patchfs
