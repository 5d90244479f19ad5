#include "mount/session.h"

#include <fcntl.h>
#include <linux/fuse.h>
#include <poll.h>
#include <sys/ioctl.h>

#include <array>
#include <cerrno>
#include <string>

#include "mount/mount_point.h"

namespace patchfs {

Result<Session> Session::mount(const std::filesystem::path& path,
                               const fuse_lowlevel_ops& operations, const fuse_custom_io& io,
                               void* userdata) {
  // Other sites write these files, so none may grant privileges here.
  std::string options = fmt::format("-ofsname={0},subtype={0},default_permissions,nosuid,nodev{1}",
                                    kSubtype, geteuid() == 0 ? ",allow_other" : "");
  std::string program = "patchfsd";
  std::array<char*, 3> words{program.data(), options.data(), nullptr};
  fuse_args arguments{.argc = 2, .argv = words.data(), .allocated = 0};

  Session session;
  session.session_.reset(fuse_session_new(&arguments, &operations, sizeof operations, userdata));
  fuse_opt_free_args(&arguments);
  // libfuse has printed the cause by now.
  if (!session.session_ || fuse_session_mount(session.session_.get(), path.c_str()) != 0) {
    return fail(std::errc::operation_not_permitted,
                "cannot mount on {}\nInstall fuse3, and check that this user may open /dev/fuse "
                "and write to the mount point.",
                path.string());
  }
  if (fuse_session_custom_io(session.session_.get(), &io, session.fd()) != 0) {
    return fail(std::errc::not_enough_memory, "cannot mount on {}: out of memory", path.string());
  }
  if (fcntl(session.fd(), F_SETFL, O_NONBLOCK) != 0) return fail_errno("cannot set up /dev/fuse");
  return session;
}

void Session::Unmount::operator()(fuse_session* session) const {
  if (unmounts) fuse_session_unmount(session);
  fuse_session_destroy(session);
}

Result<Descriptor> Session::clone() const {
  Descriptor device(open("/dev/fuse", O_RDWR | O_CLOEXEC));
  auto original = static_cast<std::uint32_t>(fd());
  if (!device || ioctl(device.get(), FUSE_DEV_IOC_CLONE, &original) != 0) {
    return fail_errno("cannot open /dev/fuse again");
  }
  return device;
}

Result<Message> Session::receive() {
  const ssize_t length = read(fd(), buffer_.data(), buffer_.size());
  if (length >= 0) return Message(ByteView(buffer_.data(), length));
  // ENOENT: the request was withdrawn as we read it.
  if (errno == EINTR || errno == ENOENT) return fail(std::errc::resource_unavailable_try_again);
  return fail(static_cast<std::errc>(errno));
}

bool Session::has_requests() const {
  pollfd device{.fd = fd(), .events = POLLIN};
  return poll(&device, 1, 0) == 1 && device.revents == POLLIN;
}

void Session::dispatch(Message message) {
  const fuse_buf buffer{.size = message.bytes().size(),
                        .mem = const_cast<char*>(message.bytes().data())};
  fuse_session_process_buf(session_.get(), &buffer);
}

}  // namespace patchfs
