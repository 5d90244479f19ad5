// The names in a state directory. docs/commands.md describes each.
#pragma once

#include <string_view>

namespace patchfs::layout {

constexpr std::string_view kNodeKey = "node.key";
constexpr std::string_view kVolumeKey = "volume.key";
constexpr std::string_view kSettings = "settings.toml";
constexpr std::string_view kDatabase = "metadata.mdb";
constexpr std::string_view kDatabaseLock = "metadata.mdb-lock";
constexpr std::string_view kSegments = "segments";
constexpr std::string_view kLock = "patchfs.lock";
constexpr std::string_view kControlSocket = "control.sock";

// Made first and removed last: while it is there, the directory holds no node yet.
constexpr std::string_view kDraft = "patchfs.draft";
// Names the token of a join that has yet to copy the volume.
constexpr std::string_view kJoining = "joining";

}  // namespace patchfs::layout
