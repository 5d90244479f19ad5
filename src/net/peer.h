// The connections to one contact, and the choice among them.
#pragma once

#include <array>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/frame.h"
#include "net/dialer.h"
#include "net/line.h"

namespace patchfs {

class Peer {
 public:
  Peer(Hub& hub, const PublicKey& key) : hub_(hub), key_(key) {}
  ~Peer();

  void set_address(const std::string& address);

  // Takes a line that the peer has dialled, in place of the last one.
  void accept(Lane lane, std::shared_ptr<Line> line);

  void send(Lane lane, Bytes frame);

  // Adds what has come over the lines that we dialled.
  void poll(std::vector<Frame>& frames);
  void beat();

 private:
  // One lane. If both sides have dialled it has two lines, and receives on both.
  struct Route {
    std::optional<Dialer> dialer;
    std::shared_ptr<Line> accepted;
    std::shared_ptr<Line> chosen;  // We send on this until it is dead, so frames stay in order.
    std::vector<Bytes> waiting;    // For a connection that is being made.
    std::size_t waiting_bytes = 0;

    Line* choose();  // Null if no line is open.
  };

  Route& route(Lane lane) { return routes_[static_cast<std::size_t>(lane)]; }
  [[nodiscard]] bool expects_line(Lane lane);
  void close_all_but(ByteView incarnation);
  void release_waiting(Lane lane);

  Hub& hub_;
  PublicKey key_;
  std::string address_;
  std::array<Route, 2> routes_;
};

}  // namespace patchfs
