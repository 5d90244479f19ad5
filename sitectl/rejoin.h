// `sitectl rejoin`: a new node in place of one that is removed, superseded or damaged.
#pragma once

#include <filesystem>

#include "sitectl/handover.h"
#include "sync/token.h"

namespace patchfs {

// Returns once another member has the old node's unsent work. Given the same token again, it
// resumes. An old node that could not be read whole is kept.
Result<void> rejoin(const std::filesystem::path& path, const Token& token, Delivery delivery);

}  // namespace patchfs
