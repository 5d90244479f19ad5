#include "net/transport.h"

#include <map>
#include <optional>

#include "core/address.h"
#include "net/listener.h"
#include "net/peer.h"

namespace patchfs {
namespace {

class ZmqTransport final : public Transport, private Listener::Host {
 public:
  ZmqTransport(const TransportKeys& keys, const TransportLimits& limits) : hub_(keys, limits) {}

  Result<void> listen(const std::string& text) {
    const Result<Address> address = parse_address(text);
    PATCHFS_TRY(address);
    Listener::Host& host = *this;
    return listener_.emplace(hub_, host).bind(*address);
  }

  void set_contacts(const std::vector<Contact>& contacts) override {
    std::map<PublicKey, std::string> addresses;
    for (const Contact& contact : contacts) {
      std::string& address = addresses[contact.key];
      if (address.empty()) address = contact.address;
    }
    std::erase_if(peers_, [&](const auto& peer) { return !addresses.contains(peer.first); });
    for (const auto& [key, address] : addresses) {
      peers_.try_emplace(key, hub_, key).first->second.set_address(address);
    }
  }

  void send(Frame frame) override {
    PATCHFS_ASSERT(frame.bytes.size() <= kMaxFrameBytes);
    const auto peer = peers_.find(frame.peer);
    if (peer != peers_.end()) peer->second.send(frame.lane, std::move(frame.bytes));
  }

  std::vector<Frame> poll() override {
    hub_.bell.answer();
    if (hub_.bell.is_any_stirred()) {
      if (listener_) listener_->poll();
      for (auto& [key, peer] : peers_) peer.poll(arrived_);
    }
    polled_at_ = std::chrono::steady_clock::now();
    if (polled_at_ >= next_beat_) {
      next_beat_ = polled_at_ + hub_.limits.beat;
      if (listener_) listener_->beat();
      for (auto& [key, peer] : peers_) peer.beat();
    }
    return std::exchange(arrived_, {});
  }

  [[nodiscard]] int fd() const override { return hub_.bell.fd(); }

  [[nodiscard]] Instant wake() override {
    return hub_.bell.is_any_stirred() ? polled_at_ : next_beat_;
  }

 private:
  [[nodiscard]] bool is_contact(const PublicKey& key) const override {
    return peers_.contains(key);
  }

  void accept(const PublicKey& key, Lane lane, std::shared_ptr<Line> line) override {
    peers_.at(key).accept(lane, std::move(line));
  }

  void receive(const PublicKey& key, const Message& frame) override {
    arrived_.push_back({key, frame.lane, Bytes(frame.body)});
  }

  Hub hub_;
  std::optional<Listener> listener_;
  std::map<PublicKey, Peer> peers_;
  std::vector<Frame> arrived_;
  Instant polled_at_ = std::chrono::steady_clock::now();
  Instant next_beat_ = polled_at_ + hub_.limits.beat;
};

}  // namespace

Result<std::unique_ptr<Transport>> Transport::open(const TransportKeys& keys,
                                                   const std::string& listen,
                                                   const TransportLimits& limits) {
  try {
    auto transport = std::make_unique<ZmqTransport>(keys, limits);
    if (!listen.empty()) PATCHFS_TRY(transport->listen(listen));
    return transport;
  } catch (const std::exception& error) {
    return fail(std::errc::io_error,
                "cannot start the network: {}\nCheck the limits on open files and threads.",
                error.what());
  }
}

}  // namespace patchfs
