// `sitectl join`: a new node of a volume that exists.
#pragma once

#include <filesystem>
#include <optional>
#include <string_view>

#include "daemon/state_directory.h"
#include "sitectl/init.h"
#include "sync/token.h"

namespace patchfs {

// From stdin if `text` is "-". With `via`, only that sponsor is asked.
Result<Token> read_token(std::string_view text, const std::optional<Contact>& via);
// Tells tokens apart, and is no secret.
std::string name_of(const Token& token);

// Returns once the node durably shows what its sponsor does. Given the same token again, it resumes
// a join that did not finish.
Result<void> join(const std::filesystem::path& directory, const Token& token, const NewNode& node);

// The two halves of that. The first returns a node that is admitted, now or earlier.
Result<StateDirectory> get_admitted(const std::filesystem::path& directory, const Token& token,
                                    const NewNode& node, const Descriptor& stop_signals);
struct Joined {
  std::string name;
  std::uint64_t missing_chunks = 0;
};
Result<Joined> copy_volume(const StateDirectory& directory, const Descriptor& stop_signals);

}  // namespace patchfs
