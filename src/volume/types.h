// What the calls of a Volume take and give.
#pragma once

#include <cerrno>
#include <cstdint>
#include <optional>
#include <string>
#include <system_error>
#include <vector>

#include "core/bytes.h"
#include "core/clock.h"
#include "core/ids.h"

namespace patchfs {

constexpr std::size_t kMaxNameBytes = 255;
constexpr auto kOverQuota = static_cast<std::errc>(EDQUOT);

// Whether a name could be that of a conflict copy. Such a name may come to mean another file
// without being listed as Stale, so it must not be cached.
bool may_name_copy(ByteView name);

// The kernel's handle on a file or directory. Never reused. While a file is open its FileId
// follows its bytes, so when a conflict displaces them the name gets another.
enum class FileId : std::uint64_t {};
constexpr FileId kRootFile{1};

// `.snapshots`, and then all that lies below it. None of it can be changed, and since it may change
// unannounced, the kernel may keep only its pages.
constexpr FileId kSnapshotsFile{std::uint64_t{1} << 62};
constexpr bool is_past(FileId file) { return file >= kSnapshotsFile && file < FileId{INT64_MAX}; }

struct Stat {
  std::uint64_t number = 0;  // The inode number: the same on every node, and after a restart.
  std::uint32_t mode = 0;
  std::uint32_t links = 0;
  std::uint32_t uid = 0;
  std::uint32_t gid = 0;
  std::uint64_t device = 0;
  std::uint64_t size = 0;
  std::uint64_t filled_bytes = 0;  // The size less the holes.
  Time atime;
  Time mtime;
  Time ctime;

  bool operator==(const Stat&) const = default;
};

// Counts as one lookup of `file`, until Volume::forget.
struct Found {
  FileId file{};
  Stat stat;
};

struct NewFile {
  std::uint32_t mode = 0;  // With the type. A setgid directory passes on its group.
  std::uint32_t uid = 0;
  std::uint32_t gid = 0;
  std::uint64_t device = 0;
  Bytes target;  // Of a symlink.
};

struct NewAttributes {
  std::optional<std::uint32_t> permissions;
  std::optional<std::uint32_t> uid;
  std::optional<std::uint32_t> gid;
  std::optional<Time> atime;
  std::optional<Time> mtime;
};

enum class RenameMode : std::uint8_t { replace, no_replace, exchange };
enum class XattrMode : std::uint8_t { any, create, replace };

struct Listed {
  Bytes name;
  std::uint64_t number = 0;
  std::uint32_t type = 0;    // As in a mode.
  std::uint64_t offset = 0;  // Where the listing goes on. It survives any change to the directory.
  Id inode;                  // Absent for "." and "..", and in the past.
};

// What the kernel may hold that other sites' patches change.
struct Stale {
  struct Name {
    FileId directory{};
    Bytes name;
    auto operator<=>(const Name&) const = default;
  };
  std::vector<Name> names;    // Whether they existed or not.
  std::vector<FileId> files;  // Attributes, xattrs and pages.

  [[nodiscard]] bool empty() const { return names.empty() && files.empty(); }
};

struct Conflict {
  Bytes copy;  // Paths from the root.
  std::string copy_site;
  Time copy_time;
  Bytes winner;             // The path of the name that the copy lost.
  std::string winner_site;  // Empty if nothing has that name now.
  Time winner_time;
};

// A read of a live file that was answered.
struct Reading {
  Id inode;
  std::uint64_t offset = 0;
  std::size_t length = 0;
  bool is_last = false;  // It reached the end.
};

}  // namespace patchfs
