// Transports on loopback, driven as a daemon drives them: only when `fd` or `wake` says so.
#pragma once

#include <poll.h>

#include <algorithm>
#include <functional>
#include <list>

#include "net/transport.h"
#include "tests/link/loopback.h"

namespace patchfs {

struct Site {
  TransportKeys keys = TransportKeys::from_seed(random_secret());
  ReservedPort port;
  std::unique_ptr<Transport> transport;  // Null while it is down.
  std::vector<Frame> inbox;

  // As a contact: one to dial, directly or over a link, or one that may dial us.
  [[nodiscard]] Contact dialled() const { return at(port.address); }
  [[nodiscard]] Contact at(const Address& address) const { return {key(), address.text()}; }
  [[nodiscard]] Contact admitted() const { return {key(), ""}; }
  [[nodiscard]] const PublicKey& key() const { return keys.public_key; }

  void send(const Site& to, Lane lane, Bytes bytes) const {
    transport->send({to.key(), lane, std::move(bytes)});
  }

  [[nodiscard]] bool has(ByteView bytes) const {
    return std::ranges::count(inbox, bytes, &Frame::bytes) > 0;
  }
};

class Sites {
 public:
  Sites() { init_crypto(); }

  Site& listening(const TransportLimits& limits = {}) {
    Site& site = down();
    site.transport = Transport::open(site.keys, site.port.address.text(), limits).value();
    return site;
  }

  Site& dialling_only(const TransportLimits& limits = {}) {
    Site& site = down();
    site.transport = Transport::open(site.keys, "", limits).value();
    return site;
  }

  Site& down() { return sites_.emplace_back(); }

  // False if `done` is still false after `limit`.
  bool run_until(const std::function<bool()>& done, Duration limit = std::chrono::seconds(30)) {
    const Instant deadline = now() + limit;
    while (!done()) {
      if (now() >= deadline) return false;
      step(std::min(deadline, now() + std::chrono::milliseconds(20)));
    }
    return true;
  }

  void run_for(Duration time) {
    run_until([] { return false; }, time);
  }

  // Sends until a frame has come through on each lane.
  bool reaches(const Site& from, Site& to) {
    return std::ranges::all_of(std::array{Lane::urgent, Lane::bulk}, [&](Lane lane) {
      const Bytes probe = fmt::format("probe {}", ++probes_);
      for (int attempt = 0; attempt < 300; ++attempt) {
        from.send(to, lane, probe);
        if (run_until([&] { return to.has(probe); }, std::chrono::milliseconds(100))) return true;
      }
      return false;
    });
  }

 private:
  static Instant now() { return std::chrono::steady_clock::now(); }

  void step(Instant wake) {
    std::vector<Site*> running;
    std::vector<pollfd> fds;
    for (Site& site : sites_) {
      if (!site.transport) continue;
      running.push_back(&site);
      fds.push_back({site.transport->fd(), POLLIN});
      wake = std::min(wake, site.transport->wake());
    }
    const auto timeout = std::chrono::ceil<std::chrono::milliseconds>(wake - now());
    poll(fds.data(), fds.size(), std::max(0, static_cast<int>(timeout.count())));
    for (std::size_t i = 0; i < running.size(); ++i) {
      Site& site = *running[i];
      if (fds[i].revents == 0 && site.transport->wake() > now()) continue;
      for (Frame& frame : site.transport->poll()) site.inbox.push_back(std::move(frame));
    }
  }

  std::list<Site> sites_;
  int probes_ = 0;
};

}  // namespace patchfs
