// `sitectl init`: the first node of a new volume.
#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "core/result.h"
#include "crypto/identity.h"
#include "daemon/node_settings.h"

namespace patchfs {

struct Member;

// What `init` and `join` are told of the node that they make.
struct NewNode {
  std::string site;
  std::string name;
  NodeSettings settings;
  std::optional<NodeId> replaces;  // As in a Knock.
  std::optional<NodeId> founder;
  std::optional<bool> is_cache;  // If its settings do not tell.

  // Whether the options that gave it are right.
  [[nodiscard]] Result<void> check() const;
  [[nodiscard]] Member as_member(const Identity& identity) const;
};

Result<void> init(const std::filesystem::path& directory, const NewNode& node);

}  // namespace patchfs
