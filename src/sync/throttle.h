// Keeps the traffic with other sites within the bandwidth, each way.
#pragma once

#include <map>

#include "sync/peer.h"

namespace patchfs {

// Only a sender can pace bytes. So a node shares out its limit among those who send to it, and
// tells each its rate. Every frame counts, but only file data and patches wait.
class Throttle {
 public:
  explicit Throttle(const Clock& clock) : clock_(clock), measured_(clock.now()) {}

  void set_rate(std::uint64_t bytes_per_second);  // 0: no limit.

  // How large a frame may go to it now. If that is none, `take_wake` tells when to ask again.
  std::size_t allowance(const Peer& peer);
  Instant take_wake() { return std::exchange(wake_, Instant::max()); }
  void sent(const Peer& peer, std::size_t bytes);

  void received(const Peer& peer, std::size_t bytes);
  void measure();  // At each heartbeat.
  [[nodiscard]] std::uint64_t rate_for(const Peer& peer) const;

 private:
  struct Flow {
    Instant paid;  // When all that was sent has had its time.
    std::uint64_t paid_rate = 0;
    std::uint64_t received_bytes = 0;
    std::uint64_t recent_rate = 0;
  };

  [[nodiscard]] std::uint64_t own_rate(const Peer& peer) const { return peer.is_near ? 0 : rate_; }

  const Clock& clock_;
  std::uint64_t rate_ = 0;
  Instant paid_;
  std::map<NodeId, Flow> flows_;
  Instant wake_ = Instant::max();
  Instant measured_;
  std::uint64_t excess_bytes_ = 0;  // Received.
};

}  // namespace patchfs
