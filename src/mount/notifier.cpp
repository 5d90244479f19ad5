#include "mount/notifier.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <cerrno>
#include <csignal>
#include <thread>
#include <vector>

#include "mount/message.h"

namespace patchfs {
namespace {

constexpr ByteView kApart = "!";  // The child's first word.

// These two fail only if the other process is gone.
bool send_all(int socket, ByteView bytes) {
  while (!bytes.empty()) {
    const ssize_t sent = send(socket, bytes.data(), bytes.size(), MSG_NOSIGNAL);
    if (sent < 0 && errno != EINTR) return false;
    if (sent > 0) bytes.remove_prefix(sent);
  }
  return true;
}

bool receive_all(int socket, Bytes& bytes, std::size_t length) {
  bytes.resize(length);
  // Even for no bytes, `recv` would wait.
  return length == 0 ||
         recv(socket, bytes.data(), length, MSG_WAITALL) == static_cast<ssize_t>(length);
}

Result<void> connect(Descriptor& ours, Descriptor& theirs) {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    return fail_errno("cannot make a socket pair");
  }
  ours = Descriptor(ends[0]);
  theirs = Descriptor(ends[1]);
  return {};
}

Result<void> fail_for_ended_child() {
  return fail(std::errc::io_error,
              "the process that invalidates the kernel's caches (patchfs-notify) has ended\n"
              "Start patchfsd again.");
}

// The other side of a Notifier.
struct Child {
  Descriptor device;
  Descriptor events;
  std::array<Descriptor, Notifier::kLines> lines;
  const char* mount_point = nullptr;

  [[noreturn]] void run() const noexcept {
    stand_apart();
    send_all(events.get(), kApart);
    std::thread general([this] { serve(Notifier::Line::general); });
    std::thread pages([this] { serve(Notifier::Line::pages); });
    std::thread writes([this] { serve(Notifier::Line::writes); });
    std::thread([this] { refuse_once_orphaned(); }).detach();
    // On the main thread, so that its requests bear the id of the process.
    serve(Notifier::Line::sizes);
    general.join();
    pages.join();
    writes.join();
    _exit(0);
  }

  // What is meant for the daemon, by name or by process group, must not reach this process, which
  // must not keep the daemon's locks, sockets or device open either.
  void stand_apart() const {
    setsid();
    prctl(PR_SET_NAME, "patchfs-notify");
    sigset_t all{};
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, nullptr);

    std::vector kept{device.get(), events.get()};
    for (const Descriptor& line : lines) kept.push_back(line.get());
    std::ranges::sort(kept);
    int first = 0;
    for (const int fd : kept) {
      if (fd > first) close_range(first, fd - 1, 0);
      first = fd + 1;
    }
    close_range(first, ~0U, 0);
  }

  void serve(Notifier::Line line) const {
    const auto index = static_cast<std::uint8_t>(line);
    Bytes length;
    Bytes batch;
    while (receive_all(lines.at(index).get(), length, sizeof(std::uint64_t)) &&
           receive_all(lines.at(index).get(), batch, key_part<std::uint64_t>(length))) {
      Notices::deliver(batch, device.get(), mount_point);
      send_all(events.get(), make_key(index));
    }
  }

  void refuse_once_orphaned() const {
    pollfd daemon{.fd = events.get(), .events = POLLRDHUP};
    while (poll(&daemon, 1, -1) != 1) continue;
    Bytes buffer(kMaxMessageBytes, '\0');
    ssize_t length = 0;
    while ((length = read(device.get(), buffer.data(), buffer.size())) > 0 || errno == ENOENT) {
      if (length < 0) continue;
      Message(ByteView(buffer.data(), length)).refuse(device.get(), std::errc::not_connected);
    }
  }
};

}  // namespace

Result<void> Notifier::start(Descriptor device, const std::filesystem::path& mount_point) {
  Child child{.device = std::move(device), .mount_point = mount_point.c_str()};
  PATCHFS_TRY(connect(events_, child.events));
  for (std::size_t line = 0; line < kLines; ++line) {
    PATCHFS_TRY(connect(queues_.at(line).socket, child.lines.at(line)));
  }
  child_ = fork();
  if (child_ < 0)
    return fail_errno("cannot start the process that invalidates the kernel's caches");
  if (child_ == 0) child.run();
  // Until then it would keep the locks and the ports of a daemon that is killed.
  child.events = {};
  Bytes word;
  return receive_all(events_.get(), word, kApart.size()) ? Result<void>() : fail_for_ended_child();
}

Notifier::~Notifier() {
  queues_ = {};
  events_ = {};
  while (child_ > 0 && waitpid(child_, nullptr, 0) < 0 && errno == EINTR) continue;
}

void Notifier::send(Line line, Notices notices, Done done) {
  Queue& queue = queues_.at(static_cast<std::size_t>(line));
  queue.batches.push_back({std::move(notices), std::move(done)});
  if (queue.batches.size() == 1) queue.hand_over();
}

// The line is idle and takes in a whole batch before it delivers any, so this cannot wait for us.
// If the child is gone, on_event says so.
void Notifier::Queue::hand_over() const {
  const ByteView batch = batches.front().notices.bytes();
  send_all(socket.get(), make_key(std::uint64_t{batch.size()}, batch));
}

Result<void> Notifier::on_event() {
  std::uint8_t line = 0;
  const ssize_t received = recv(events_.get(), &line, 1, MSG_DONTWAIT);
  if (received < 0 && errno == EAGAIN) return {};
  if (received != 1) return fail_for_ended_child();
  Queue& queue = queues_.at(line);
  Done done = std::move(queue.batches.front().done);
  queue.batches.pop_front();
  if (!queue.batches.empty()) queue.hand_over();
  done();
  return {};
}

}  // namespace patchfs
