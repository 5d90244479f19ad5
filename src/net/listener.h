// The connections that peers have dialled.
#pragma once

#include <cstdint>
#include <map>
#include <memory>

#include "core/address.h"
#include "net/line.h"
#include "net/socket.h"

namespace patchfs {

// A ROUTER, its ZAP handler, and the limits on connections.
class Listener {
 public:
  class Host {
   public:
    [[nodiscard]] virtual bool is_contact(const PublicKey& key) const = 0;

    // These two are called only for contacts.
    virtual void accept(const PublicKey& key, Lane lane, std::shared_ptr<Line> line) = 0;
    virtual void receive(const PublicKey& key, const Message& frame) = 0;

   protected:
    ~Host() = default;
  };

  // Throws as a Socket does.
  Listener(Hub& hub, Host& host);
  ~Listener();

  Result<void> bind(const Address& address);

  void poll();
  void beat();

 private:
  struct Connection {
    std::uint64_t cookie = 0;  // The kernel's name for the socket, which is never used again.
    std::uint64_t number = 0;  // In the order of arrival.
    int beats = 0;
    std::shared_ptr<Line> line;  // Null until a contact has said hello.
  };
  using Connections = std::map<int, Connection>;  // By descriptor.

  void answer_handshakes();
  void track_connections();
  void enforce_limits();
  void dispatch(Socket::Parts& parts);
  void greet(const PublicKey& key, const Message& hello, ByteView routing_id, int fd);
  Connections::iterator hang_up(Connections::iterator connection);

  Hub& hub_;
  Host& host_;
  Socket zap_;  // Outlives the ROUTER.
  TcpSocket router_;
  Connections connections_;
  std::uint64_t accepted_ = 0;
};

}  // namespace patchfs
