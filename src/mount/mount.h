// A node's volume as a FUSE filesystem.
#pragma once

#include <filesystem>
#include <functional>
#include <memory>

#include "core/clock.h"
#include "core/result.h"
#include "mount/id_map.h"
#include "mount/shield.h"

namespace patchfs {

class Node;
struct Effects;

// Lives on the node's thread and never blocks it. A turn of the host's loop is:
//
//   wait for fd() (while wants_requests()), event_fd() or wake(); both are level-triggered
//   serve() and on_event(), for whichever is readable
//   after_step(node.step())
//
// To stop: begin_close(), go on turning until is_closed(), destroy this, then flush the node.
// Calls that are not const may throw what the node throws. No thread of the host may use the mount
// point.
class Mount {
 public:
  // Detaches a mount that a killed daemon left at `path`, then checks that `path` is a directory
  // that can be mounted on. Keep the result until it is.
  static Result<Shield> prepare(const std::filesystem::path& path);

  // Requires: node.is_ready(). `node`, `clock` and `ids` outlive the mount. Starts one child
  // process, which ends with the mount.
  static Result<std::unique_ptr<Mount>> open(Node& node, const Clock& clock, const LocalIds& ids,
                                             const std::filesystem::path& path);

  // Unmounts, even if files are open. Safe at any moment, and does not call the node.
  ~Mount();

  // Then it leaves a dead mount instead, so that nothing is written to the directory below.
  void leave_mounted();

  // It is told how long each call took to answer. May be empty.
  void time_calls(std::function<void(std::string_view, Duration)> observer);

  [[nodiscard]] int fd() const;
  // False while too many writes are held back. It may change in serve() and after_step().
  [[nodiscard]] bool wants_requests() const;
  enum class Served : std::uint8_t { nothing, requests, unmounted };  // The last is from outside.
  // Handles a bounded number of the requests that are ready.
  [[nodiscard]] Served serve();

  [[nodiscard]] int event_fd() const;
  [[nodiscard]] bool awaits_event() const;  // Before it can answer a call.
  // The kernel has dropped what it was told to. After an error the mount must be destroyed.
  [[nodiscard]] Result<void> on_event();

  // Must see the effects of every step. It calls Node::withdrawn in due course.
  void after_step(const Effects& effects);
  // When the next turn is due. May be in the past, or Instant::max().
  [[nodiscard]] Instant wake() const;

  // Has the kernel send the pages that programs have changed through shared mappings.
  void begin_close();
  // Whether it has, or a few seconds have passed.
  [[nodiscard]] bool is_closed() const;
  // False if it has closed only because no page could be taken for a few seconds.
  [[nodiscard]] bool is_written_back() const;

 private:
  struct Parts;
  explicit Mount(std::unique_ptr<Parts> parts);

  std::unique_ptr<Parts> parts_;
};

}  // namespace patchfs
