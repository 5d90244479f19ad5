#include "daemon/control_socket.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include <cerrno>

#include "core/files.h"
#include "daemon/layout.h"
#include "daemon/state_directory.h"

namespace patchfs {
namespace {

// Calls `bind` or `connect`. A socket's path has at most 107 bytes and a state directory's may be
// longer, so the directory is named by a descriptor.
bool attach(decltype(connect)* call, const Descriptor& socket, const std::filesystem::path& path) {
  const Descriptor directory(open(path.c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC));
  if (!directory) return false;
  sockaddr_un address{.sun_family = AF_UNIX};
  fmt::format_to_n(address.sun_path, sizeof(address.sun_path) - 1, "/proc/self/fd/{}/{}",
                   directory.get(), layout::kControlSocket);
  return call(socket.get(), reinterpret_cast<const sockaddr*>(&address), sizeof(address)) == 0;
}

}  // namespace

Result<Descriptor> listen_for_control(const std::filesystem::path& directory) {
  const std::filesystem::path path = directory / layout::kControlSocket;
  unlink(path.c_str());
  Descriptor listener(socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  // No one can connect before `listen`, and by then the mode is right.
  if (listener && attach(bind, listener, directory) && chmod(path.c_str(), 0600) == 0 &&
      listen(listener.get(), SOMAXCONN) == 0) {
    return listener;
  }
  return fail_errno("cannot make the control socket " + printable_path(path));
}

Result<Descriptor> connect_to_daemon(const std::filesystem::path& directory) {
  PATCHFS_TRY(check_initialised(directory));
  const std::string name = printable_path(directory);
  Descriptor connection(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
  if (connection && attach(connect, connection, directory)) return connection;
  if (errno != ENOENT && errno != ECONNREFUSED) {
    return fail_errno("cannot reach the daemon of " + name);
  }
  return fail(std::errc::connection_refused,
              "the daemon of {0} is not running\nStart it with `patchfsd {0} [MOUNTPOINT]`.", name);
}

}  // namespace patchfs
