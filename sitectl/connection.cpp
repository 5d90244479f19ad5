#include "sitectl/connection.h"

#include <sys/socket.h>

#include <array>
#include <cerrno>

#include "core/files.h"
#include "core/units.h"
#include "daemon/control_socket.h"

namespace patchfs {

Result<Connection> Connection::open(const std::filesystem::path& directory,
                                    std::string_view request, Duration patience) {
  Result<Descriptor> socket = connect_to_daemon(directory);
  PATCHFS_TRY(socket);
  const timeval limit{.tv_sec = std::chrono::ceil<std::chrono::seconds>(patience).count()};
  setsockopt(socket->get(), SOL_SOCKET, SO_RCVTIMEO, &limit, sizeof(limit));
  // A daemon that hangs up before this has said why, which the first read shows.
  send(socket->get(), request.data(), request.size(), MSG_NOSIGNAL);
  return Connection(printable_path(directory), *std::move(socket), patience);
}

Result<std::string> Connection::read_line() {
  std::size_t end = received_.find('\n');
  while (end == std::string::npos) {
    std::array<char, 16 * kKiB> piece{};
    const ssize_t length = recv(socket_.get(), piece.data(), piece.size(), 0);
    if (length < 0 && errno == EINTR) continue;
    if (length < 0 && errno == EAGAIN) {
      return fail(std::errc::timed_out,
                  "the daemon of {} has not answered for {}\nCheck its log and its disk.", name_,
                  format_duration(patience_));
    }
    if (length <= 0) {
      return fail(std::errc::connection_reset,
                  "the daemon of {} stopped before it had answered\n"
                  "See its log for why. Start it again, then repeat this command.",
                  name_);
    }
    received_.append(piece.data(), length);
    end = received_.find('\n', received_.size() - length);
  }
  std::string line = received_.substr(0, end);
  received_.erase(0, end + 1);
  return line;
}

}  // namespace patchfs
