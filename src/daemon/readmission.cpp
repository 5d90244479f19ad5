#include "daemon/readmission.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <algorithm>
#include <csignal>

#include "daemon/event_log.h"
#include "daemon/files.h"
#include "daemon/layout.h"
#include "daemon/state_directory.h"

namespace patchfs {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;

constexpr Duration kLongestWaitForFiles = 10min;
constexpr Duration kLongestRest = 6h;

}  // namespace

bool Readmission::is_due(Node& node, Instant now) {
  if (now < next_look_ || !node.self().cache) return false;
  next_look_ = now + 250ms;
  if (node.check_standing()) return false;

  // Once its successor is a member, the old node is offered no token, and goes on with the last.
  const fs::path file = directory_ / layout::kReadmission;
  const std::optional<Token> token = node.readmission();
  const auto is_heard = [](const PeerStatus& peer) {
    return peer.heard_ago && *peer.heard_ago < 3s;
  };
  if ((!token && !is_present(file)) || std::ranges::none_of(node.status().peers, is_heard))
    return false;
  possible_since_ = possible_since_.value_or(now);
  if (node.volume().has_open_files() && now - *possible_since_ < kLongestWaitForFiles) return false;
  return !token || replace_file(file, to_text(*token)).has_value();
}

bool Readmission::is_stopped(Duration wait) const {
  pollfd signals{.fd = stop_signals_.get(), .events = POLLIN};
  return poll(&signals, 1, static_cast<int>(wait / 1ms)) > 0;
}

Result<void> Readmission::run_sitectl() const {
  const fs::path program = fs::read_symlink("/proc/self/exe").parent_path() / "sitectl";
  const Descriptor token(open((directory_ / layout::kReadmission).c_str(), O_RDONLY | O_CLOEXEC));
  const Descriptor nothing(open("/dev/null", O_WRONLY | O_CLOEXEC));  // It prints names of files.
  if (!token || !nothing || access(program.c_str(), X_OK) != 0)
    return fail_errno("cannot run " + printable_path(program));
  const fs::path directory = fs::absolute(directory_);

  const pid_t child = fork();
  if (child < 0) return fail_errno("cannot start a process");
  if (child == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    dup2(token.get(), STDIN_FILENO);
    dup2(nothing.get(), STDOUT_FILENO);
    execl(program.c_str(), "sitectl", "rejoin", directory.c_str(), "-", nullptr);
    _exit(EXIT_FAILURE);
  }
  int status = 0;
  while (waitpid(child, &status, WNOHANG) == 0) {
    if (!is_stopped(20ms)) continue;
    kill(child, SIGTERM);
    waitpid(child, &status, 0);
    break;
  }
  if (status == 0) return {};
  return fail(std::errc::io_error, "it will be tried again");
}

bool Readmission::attempt() {
  EventLog::info("rejoining the volume, with what was written here");
  const Result<void> rejoined = run_sitectl();
  EventLog::info(rejoined ? "the rejoin is done"
                          : "the rejoin is not done: " + rejoined.error().what);
  possible_since_.reset();
  if (!rejoined) {
    next_look_ = SystemClock().now() + rest_;
    rest_ = std::min(2 * rest_, kLongestRest);
  }
  return !is_stopped();
}

bool Readmission::is_half_done() const {
  if (!is_present(directory_ / layout::kReadmission)) return false;
  const Result<StateDirectory> directory = StateDirectory::open(directory_);
  return directory ? !directory->check_rejoined() : is_half_swapped(directory_);
}

bool Readmission::finish_if_begun() {
  for (Duration pause{}; is_half_done(); pause = 5s) {
    if (is_stopped(pause) || !attempt()) return false;
  }
  return true;
}

}  // namespace patchfs
