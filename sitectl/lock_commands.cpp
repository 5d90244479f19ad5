// `sitectl locks` and `unlock`.
#include "core/files.h"
#include "core/units.h"
#include "sitectl/ask.h"
#include "sitectl/commands.h"
#include "sitectl/terminal.h"

namespace patchfs::commands {
namespace {

namespace fs = std::filesystem;
using Json = nlohmann::json;

void print_lock(std::string_view state, const Json& lock) {
  const std::uint64_t start = lock.at("start");
  const std::uint64_t length = lock.at("length");
  std::string range;
  if (length > 0) range = fmt::format(", bytes {} to {}", start, start + length - 1);
  if (length == 0 && start > 0) range = fmt::format(", from byte {}", start);
  fmt::print("  {}: process {}, {} {}{}\n", state, lock.at("pid").get<std::uint32_t>(),
             lock.at("exclusive") == true ? "exclusive" : "shared",
             lock.at("call").get<std::string>(), range);
}

}  // namespace

Result<void> locks(const fs::path& directory, Format format) {
  return ask(directory, "locks").map([&](const Json& files) {
    if (format == Format::json) return print_json(files);
    if (files.empty()) fmt::print("No locks.\n");
    bool is_any_stuck = false;
    for (const Json& file : files) {
      const std::string path = file.at("path_escaped");
      const bool is_reachable = file.at("reachable");
      fmt::print("file: {}\n  token: at {}{}\n",
                 path.empty() ? "(deleted, or in a snapshot)" : path,
                 printable(file.at("holder").get<std::string>()),
                 is_reachable ? "" : ", which cannot be reached");
      if (!file.at("waiters").empty())
        fmt::print("  asked for by: {}\n", list_of(file.at("waiters")));
      for (const Json& lock : file.at("held")) print_lock("held", lock);
      for (const Json& lock : file.at("wanted")) print_lock("waiting", lock);
      is_any_stuck |= !is_reachable;
    }
    if (is_any_stuck)
      fmt::print("\nIf no one uses a file there, take its token: sitectl unlock {} PATH\n",
                 shell_word(directory));
  });
}

Result<void> unlock(const fs::path& directory, const fs::path& path) {
  return ask_about(directory, "unlock", path, LastLink::followed).map([&](const Json& holder) {
    if (holder.is_null())
      return fmt::print("The token of {} is here already.\n", printable_path(path));
    fmt::print(
        "Took the token of {} from {}. What was written there and has not arrived may become a "
        "conflict copy.\n",
        printable_path(path), printable(holder.get<std::string>()));
  });
}

}  // namespace patchfs::commands
