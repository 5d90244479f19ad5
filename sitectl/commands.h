// The commands that a running daemon carries out. Each prints its result on stdout.
#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "core/clock.h"
#include "core/result.h"

namespace patchfs::commands {

enum class Format : std::uint8_t { text, json };

enum class Invitee : std::uint8_t { server, keyless, cache, recovery };
Result<void> invite(const std::filesystem::path& directory, Invitee invitee, Duration lifetime);
Result<void> remove(const std::filesystem::path& directory, const std::string& node, bool force);
Result<void> dial(const std::filesystem::path& directory, const std::string& node,
                  const std::string& address);
Result<void> status(const std::filesystem::path& directory, Format format);
Result<void> watch_status(const std::filesystem::path& directory, Format format);  // For ever.
Result<void> sync(const std::filesystem::path& directory, bool all,
                  std::optional<Duration> timeout);
Result<void> conflicts(const std::filesystem::path& directory, Format format);
// Fails unless the store is whole and no peer disagrees.
Result<void> verify(const std::filesystem::path& directory, Format format);

Result<void> pin(const std::filesystem::path& directory, const std::filesystem::path& path);
Result<void> prefetch(const std::filesystem::path& directory, const std::filesystem::path& path);
Result<void> unpin(const std::filesystem::path& directory, const std::filesystem::path& path);

// In setting_commands.cpp. Without a daemon they reach only the settings of the node.
// Every setting, if there is no `key`.
Result<void> get(const std::filesystem::path& directory, const std::optional<std::string>& key,
                 Format format);
Result<void> set(const std::filesystem::path& directory, const std::string& key,
                 const std::string& value);

// In history_commands.cpp.
Result<void> create_snapshot(const std::filesystem::path& directory, const std::string& name);
Result<void> delete_snapshot(const std::filesystem::path& directory, const std::string& name);
Result<void> list_snapshots(const std::filesystem::path& directory, Format format);
Result<void> log(const std::filesystem::path& directory, const std::filesystem::path& path,
                 Format format);
struct Restore {
  std::string at;
  std::optional<std::string> to;
  bool deletes = false;
};
Result<void> restore(const std::filesystem::path& directory, const std::filesystem::path& path,
                     const Restore& options);

// In lock_commands.cpp.
Result<void> locks(const std::filesystem::path& directory, Format format);
Result<void> unlock(const std::filesystem::path& directory, const std::filesystem::path& path);

// In report_commands.cpp.
Result<void> usage(const std::filesystem::path& directory, Format format);
Result<void> watch(const std::filesystem::path& directory, const std::filesystem::path& path,
                   Format format);

}  // namespace patchfs::commands
