// The Unix socket in a state directory, over which sitectl talks to the daemon. A client sends one
// line, and reads lines until the daemon hangs up. requests.h says what is in them.
#pragma once

#include <filesystem>

#include "core/descriptor.h"
#include "core/result.h"

namespace patchfs {

// Only the owner can connect. The result does not block. Requires: the directory is locked, since
// this replaces the socket that a killed daemon left.
Result<Descriptor> listen_for_control(const std::filesystem::path& directory);

// The result blocks. If no daemon is there, the error says how to start one.
Result<Descriptor> connect_to_daemon(const std::filesystem::path& directory);

}  // namespace patchfs
