#include "daemon/control_server.h"

#include <sys/socket.h>

#include <cerrno>

#include "core/units.h"
#include "daemon/control_socket.h"
#include "daemon/layout.h"

namespace patchfs {

Result<std::unique_ptr<ControlServer>> ControlServer::open(const std::filesystem::path& directory,
                                                           Service& service, const Clock& clock) {
  Result<Poller> poller = Poller::open();
  PATCHFS_TRY(poller);
  Result<Descriptor> listener = listen_for_control(directory);
  PATCHFS_TRY(listener);
  PATCHFS_TRY(poller->add(listener->get()));
  return std::unique_ptr<ControlServer>(new ControlServer(directory / layout::kControlSocket,
                                                          *std::move(listener), *std::move(poller),
                                                          service, clock));
}

ControlServer::ControlServer(std::filesystem::path path, Descriptor listener, Poller poller,
                             Service& service, const Clock& clock)
    : path_(std::move(path)),
      listener_(std::move(listener)),
      poller_(std::move(poller)),
      service_(service),
      clock_(clock) {}

ControlServer::~ControlServer() { unlink(path_.c_str()); }

void ControlServer::on_readable() {
  const Instant now = clock_.now();
  for (const epoll_event& event : poller_.wait(now, now)) {
    const int fd = event.data.fd;
    if (fd == listener_.get()) {
      accept_client();
    } else if (const auto found = clients_.find(fd); found != clients_.end()) {
      const bool has_left = (event.events & (EPOLLHUP | EPOLLERR)) != 0;
      if (has_left || !(found->second.has_asked || receive(found->second))) {
        poller_.remove(fd);
        clients_.erase(found);
      }
    }
  }
}

Instant ControlServer::advance() {
  Instant wake = Instant::max();
  for (auto next = clients_.begin(); next != clients_.end();) {
    if (advance(next->second)) {
      wake = std::min(wake, next->second.wake);
      ++next;
    } else {
      poller_.remove(next->first);
      next = clients_.erase(next);
    }
  }
  return wake;
}

void ControlServer::accept_client() {
  const int fd = accept4(listener_.get(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC);
  Client client{.socket = Descriptor(fd), .wake = clock_.now() + kRequestTimeout};
  if (!client.socket) return;
  if (clients_.size() == kMaxClients) {
    const std::string why = fmt::format(
        "the daemon is already serving {} commands\nWait for one of them to end.", kMaxClients);
    service_.refuse(why)->advance(client.replies);
    send_replies(client);
  } else if (poller_.add(fd)) {
    clients_.emplace(fd, std::move(client));
  }
}

bool ControlServer::receive(Client& client) {
  std::array<char, 4 * kKiB> piece{};
  const ssize_t length = recv(client.socket.get(), piece.data(), piece.size(), 0);
  if (length < 0) return errno == EAGAIN;
  client.request.append(piece.data(), length);

  const std::size_t end = client.request.find('\n');
  const std::string_view line = std::string_view(client.request).substr(0, end);
  if (line.size() > kMaxRequestBytes) {
    assign(client, service_.refuse("the request is over " + format_size(kMaxRequestBytes)));
  } else if (end != std::string::npos || length == 0) {
    assign(client, service_.start(line));
  }
  return true;
}

void ControlServer::assign(Client& client, std::unique_ptr<Job> job) {
  client.has_asked = true;
  client.job = std::move(job);
}

bool ControlServer::advance(Client& client) {
  if (!client.has_asked) return clock_.now() < client.wake;

  if (client.replies.empty()) {
    const std::optional<Instant> wake = client.job->advance(client.replies);
    client.wake = wake.value_or(Instant::max());
    if (!wake) client.job.reset();
  } else {
    client.wake = clock_.now();  // The job has waited for these to go.
  }
  if (!send_replies(client)) return false;

  const bool is_blocked = !client.replies.empty();
  if (is_blocked) client.wake = Instant::max();
  const std::uint32_t events = is_blocked ? std::uint32_t{EPOLLOUT} : 0;
  if (std::exchange(client.events, events) != events) poller_.change(client.socket.get(), events);
  return is_blocked || client.job != nullptr;
}

bool ControlServer::send_replies(Client& client) {
  if (client.replies.empty()) return true;
  const std::string_view rest = std::string_view(client.replies).substr(client.sent_bytes);
  const ssize_t length = send(client.socket.get(), rest.data(), rest.size(), MSG_NOSIGNAL);
  if (length < 0) return errno == EAGAIN;
  client.sent_bytes += length;
  if (client.sent_bytes == client.replies.size()) {
    client.replies.clear();
    client.sent_bytes = 0;
  }
  return true;
}

}  // namespace patchfs
