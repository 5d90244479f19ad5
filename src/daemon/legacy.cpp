#include "daemon/legacy.h"

#include "core/files.h"
#include "daemon/event_log.h"
#include "daemon/succession.h"

namespace patchfs {

Legacy::Legacy(const StateDirectory& directory, Node& node) : directory_(directory), node_(node) {
  if (!directory.former_nodes().empty()) point_ = node.sync_point();
}

void Legacy::let_go_once_delivered() {
  if (!point_ || node_.undelivered_chunks(*point_) != 0) return;
  point_.reset();
  for (const std::filesystem::path& former : directory_.former_nodes()) {
    const Result<void> gone = is_all_salvaged(former)
                                  ? discard_former(former)
                                  : set_aside(former).map([](const auto& /*kept*/) {});
    if (!gone) EventLog::info(gone.error().what);
  }
}

}  // namespace patchfs
