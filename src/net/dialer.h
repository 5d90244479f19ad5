// Keeps one lane to one address connected.
#pragma once

#include <absl/functional/function_ref.h>

#include <memory>
#include <optional>
#include <vector>

#include "core/address.h"
#include "net/line.h"
#include "net/lookup.h"
#include "net/socket.h"

namespace patchfs {

// Each attempt gets a new DEALER. Left to itself, ZeroMQ would give up for good after a refusal,
// never notice silence, and send an old connection's queue down the next one.
class Dialer {
 public:
  // Dials at once.
  Dialer(Hub& hub, const PublicKey& peer, Address address, Lane lane);
  ~Dialer();

  void poll(absl::FunctionRef<void(const Message&)> receive);
  void beat();

  [[nodiscard]] bool is_dialling() const { return dialling_; }
  [[nodiscard]] const std::shared_ptr<Line>& line() const { return line_; }  // May be null.

 private:
  void dial();
  void try_next_address();
  void connect(const Address& address);
  void hang_up();

  Hub& hub_;
  PublicKey peer_;
  Address address_;
  Lane lane_;

  bool dialling_ = false;
  std::optional<Lookup> lookup_;
  std::vector<Address> untried_;
  std::optional<TcpSocket> dealer_;
  int dealer_beats_ = 0;
  int tcp_fd_ = -1;
  std::shared_ptr<Line> line_;
};

}  // namespace patchfs
