#include "mount/lock_waiters.h"

#include <fcntl.h>

namespace patchfs {
namespace {

struct flock to_posix(const std::optional<Lock>& lock) {
  if (!lock) return {.l_type = F_UNLCK};
  return {.l_type = static_cast<short>(lock->type == Lock::Type::shared ? F_RDLCK : F_WRLCK),
          .l_whence = SEEK_SET,
          .l_start = static_cast<off_t>(lock->first),
          .l_len = lock->last == INT64_MAX ? 0 : static_cast<off_t>(lock->last - lock->first + 1),
          .l_pid = static_cast<pid_t>(lock->pid)};
}

}  // namespace

void LockWaiters::request(Request request, FileId file, const Lock& lock, Locks::Manner manner) {
  waiters_.emplace(locks_.request(file, lock, manner), Waiter{std::move(request), manner});
  answer();
}

void LockWaiters::answer() {
  // A token comes with the last holder's writes, which the kernel may still be taking in.
  if (!coherence_.is_taken_in()) return;
  for (const Locks::Answer& answer : locks_.take_answers()) {
    auto [request, manner] = std::move(waiters_.extract(answer.ticket).mapped());
    if (!request.accepts(answer.outcome)) continue;
    const struct flock obstacle = to_posix(*answer.outcome);
    manner == Locks::Manner::test ? fuse_reply_lock(request.take(), &obstacle)
                                  : fuse_reply_err(request.take(), 0);
  }
}

bool LockWaiters::after_step() {
  if (waiters_.empty()) return false;
  bool has_cancelled = false;
  for (auto waiter = waiters_.begin(); waiter != waiters_.end();) {
    auto& [request, manner] = waiter->second;
    // Programs expect no EINTR from the others, which end soon by themselves.
    if (manner == Locks::Manner::wait && fuse_req_interrupted(request.get()) != 0 &&
        locks_.cancel(waiter->first)) {
      request.refuse(std::errc::interrupted);
      waiter = waiters_.erase(waiter);
      has_cancelled = true;
    } else {
      ++waiter;
    }
  }
  answer();
  return has_cancelled;
}

}  // namespace patchfs
