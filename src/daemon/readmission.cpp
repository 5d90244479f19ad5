#include "daemon/readmission.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <algorithm>
#include <csignal>

#include "core/files.h"
#include "daemon/event_log.h"
#include "daemon/layout.h"
#include "daemon/succession.h"

namespace patchfs {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;

constexpr Duration kLongestWait = 10min;
// After a failure. It doubles, as each try remounts.
constexpr Duration kFirstRest = 15s;
constexpr int kMaxDoublings = 10;
constexpr int kMaxResumes = 10;  // The token may have been revoked.

}  // namespace

// A cache may have filled its disk. False while it is still shrinking.
bool Readmission::make_room(Node& node) const {
  const CacheStatus cache = node.cache_status().value();
  const std::uint64_t lacking = shortfall_for_successor(directory_, cache);
  if (lacking == 0) return true;
  if (cache.used_bytes > cache.size_bytes) return false;
  const std::uint64_t size_bytes = cache.used_bytes - std::min(cache.used_bytes, lacking);
  return size_bytes < kMinCacheBytes || !node.resize_cache(size_bytes);
}

bool Readmission::is_due(Node& node, Instant now) {
  if (now < next_look_ || !node.self().cache) return false;
  next_look_ = now + 250ms;
  if (node.check_standing()) return false;

  // Once its successor is a member, the old node is offered no token, and goes on with the last.
  const fs::path file = directory_ / layout::kReadmission;
  const std::optional<Token> token = node.readmission();
  const bool can_resume =
      failures_ < kMaxResumes && is_present(file) && is_present(directory_ / layout::kSuccessor);
  const auto is_heard = [](const PeerStatus& peer) {
    return peer.heard_ago && *peer.heard_ago < 3s;
  };
  if ((!token && !can_resume) || std::ranges::none_of(node.status().peers, is_heard)) return false;
  possible_since_ = possible_since_.value_or(now);
  const bool is_convenient = make_room(node) && !node.volume().has_open_files();
  if (!is_convenient && now - *possible_since_ < kLongestWait) return false;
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
    execl(program.c_str(), "sitectl", "rejoin", "--no-wait", directory.c_str(), "-", nullptr);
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
  if (!rejoined)
    next_look_ = SystemClock().now() + kFirstRest * (1 << std::min(failures_, kMaxDoublings));
  failures_ = rejoined ? 0 : failures_ + 1;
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
