// Delivers notices, which may block, away from the node's thread.
#pragma once

#include <absl/functional/any_invocable.h>
#include <sys/types.h>

#include <array>
#include <deque>
#include <filesystem>

#include "core/descriptor.h"
#include "core/result.h"
#include "mount/notices.h"

namespace patchfs {

// A notice waits, beyond the reach of SIGKILL, for kernel locks that unanswered requests hold. A
// thread in that state would keep a killed daemon's descriptors open, so those requests would never
// fail, and all would hang for good. So a child process delivers them, on a descriptor of its own.
// When the daemon is gone it refuses requests until its notices are through, and exits.
class Notifier {
 public:
  // Each line keeps its batches in order, and does not wait for the others.
  enum class Line : std::uint8_t {
    general,  // Any request may hold it up, so none may wait for it.
    pages,    // For drop_file. Only requests that move pages can hold it up.
    writes,   // The same, for the few pages that a direct write waits for.
    sizes,    // The only one that may use the side door. No request may wait for it.
  };
  static constexpr std::size_t kLines = 4;
  using Done = absl::AnyInvocable<void()>;

  Notifier() = default;
  Notifier(const Notifier&) = delete;
  Notifier& operator=(const Notifier&) = delete;
  // Waits for the child. Requires: all requests are answered, but those that a `Done` owns.
  ~Notifier();

  // `device` is from Session::clone.
  Result<void> start(Descriptor device, const std::filesystem::path& mount_point);

  void send(Line line, Notices notices, Done done = [] {});

  [[nodiscard]] bool is_busy(Line line) const {
    return !queues_.at(static_cast<std::size_t>(line)).batches.empty();
  }

  // Whether a request by `thread` comes from the line for sizes.
  [[nodiscard]] bool is_asking(pid_t thread) const { return thread == child_; }

  // When `event_fd` is readable, `on_event` calls the `done` of a batch that is through.
  [[nodiscard]] int event_fd() const { return events_.get(); }
  Result<void> on_event();

 private:
  struct Batch {
    Notices notices;
    Done done;
  };
  struct Queue {
    Descriptor socket;
    std::deque<Batch> batches;  // The child has the first.

    void hand_over() const;
  };

  std::array<Queue, kLines> queues_;
  Descriptor events_;  // A byte for each batch that is through: its line.
  pid_t child_ = -1;
};

}  // namespace patchfs
