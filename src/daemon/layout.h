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

// The token with which a lapsed cache rejoins by itself, until it has.
constexpr std::string_view kReadmission = "readmission";

// A rejoin makes its new node in the first. That is renamed to the second while the old node's
// files move into it, and to the third while the new node's move out.
constexpr std::string_view kSuccessor = "successor";
constexpr std::string_view kSwappingOut = "successor.1";
constexpr std::string_view kSwappingIn = "successor.2";
// Then a number. The first holds an old node until its work is delivered, the second for good.
constexpr std::string_view kFormer = "former.";
constexpr std::string_view kKept = "kept.";
// In a former node, once its work is in the new one. It says whether that was all of it.
constexpr std::string_view kSalvaged = "salvaged";

}  // namespace patchfs::layout
