// The daemon's end of the control socket.
#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "core/clock.h"
#include "core/descriptor.h"
#include "daemon/poller.h"

namespace patchfs {

// Lives on the node's thread and never blocks it. A client that hangs up cancels its job.
class ControlServer {
 public:
  static constexpr std::size_t kMaxClients = 64;
  static constexpr std::size_t kMaxRequestBytes = 64 * kKiB;
  static constexpr Duration kRequestTimeout = std::chrono::seconds(10);

  // The work for one request.
  class Job {
   public:
    virtual ~Job() = default;
    // Does a slice of it, and adds any replies to `lines`. Not called while earlier ones are
    // unsent. Returns when the next call is due at the latest, or nothing after the last reply.
    virtual std::optional<Instant> advance(std::string& lines) = 0;
  };

  class Service {
   public:
    virtual ~Service() = default;
    virtual std::unique_ptr<Job> start(std::string_view request) = 0;  // Takes any bytes.
    virtual std::unique_ptr<Job> refuse(std::string why) = 0;
  };

  // Requires: `directory` is locked. `service` and `clock` outlive the server.
  static Result<std::unique_ptr<ControlServer>> open(const std::filesystem::path& directory,
                                                     Service& service, const Clock& clock);
  ControlServer(const ControlServer&) = delete;
  ControlServer& operator=(const ControlServer&) = delete;
  ~ControlServer();

  [[nodiscard]] int fd() const { return poller_.fd(); }
  void on_readable();

  // Call after each step of the node. Returns when the next call is due at the latest.
  Instant advance();

 private:
  struct Client {
    Descriptor socket;
    Instant wake;
    std::string request;
    bool has_asked = false;
    std::unique_ptr<Job> job;  // From the request until the last reply is made.
    std::string replies;
    std::size_t sent_bytes = 0;
    std::uint32_t events = EPOLLIN;
  };

  ControlServer(std::filesystem::path path, Descriptor listener, Poller poller, Service& service,
                const Clock& clock);

  void accept_client();
  // These return false if the client is to be dropped.
  bool receive(Client& client);
  bool advance(Client& client);
  static bool send_replies(Client& client);
  static void assign(Client& client, std::unique_ptr<Job> job);

  std::filesystem::path path_;
  Descriptor listener_;
  Poller poller_;
  Service& service_;
  const Clock& clock_;
  std::map<int, Client> clients_;
};

}  // namespace patchfs
