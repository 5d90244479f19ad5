// `sitectl join`: a new node of a volume that exists.
#pragma once

#include <filesystem>
#include <string_view>

#include "core/result.h"
#include "sitectl/init.h"

namespace patchfs {

// Returns once the node durably shows what its sponsor does. `token` is read from stdin if it is
// "-". Given the same token again, it resumes a join that did not finish.
Result<void> join(const std::filesystem::path& directory, std::string_view token,
                  const NewNode& node);

}  // namespace patchfs
