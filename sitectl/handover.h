// The new node of a rejoin at work, until it has taken over from a former one.
#pragma once

#include <filesystem>

#include "daemon/stored_node.h"

namespace patchfs {

enum class Delivery : std::uint8_t { awaited, left_to_daemon };

// A database that is damaged enough ends the process that reads it, so a child tries first.
// Requires: this process has one thread.
Result<std::unique_ptr<StoredNode>> open_warily(const StateDirectory& directory);
bool is_damage(const Error& error);  // As against one that may pass, or be mended.

Result<NodeId> id_in(const std::filesystem::path& directory);

// Removes the former node from the volume, brings in its work and delivers that. It can be
// repeated. Returns whether nothing in `former` is needed any more.
Result<bool> take_over(const StateDirectory& directory, const std::filesystem::path& former,
                       Delivery delivery, const Descriptor& stop_signals);

}  // namespace patchfs
