// `sitectl snapshot`, `log` and `restore`.
#include <span>

#include "core/files.h"
#include "core/time_text.h"
#include "core/units.h"
#include "sitectl/ask.h"
#include "sitectl/commands.h"
#include "sitectl/terminal.h"

namespace patchfs::commands {
namespace {

namespace fs = std::filesystem;
using Json = nlohmann::json;

std::string author_of(const Json& entry) {
  const std::string site = printable(entry.at("site").get<std::string>());
  const std::string node = printable(entry.at("node").get<std::string>());
  return node == site ? site : fmt::format("{} ({})", site, node);
}

std::string time_in(const Json& entry) { return format_time({entry.at("time")}); }

std::string entries(const Json& count) { return count_of(count, "entry", "entries"); }

}  // namespace

Result<void> create_snapshot(const fs::path& directory, const std::string& name) {
  return ask(directory, "create snapshot", {{"name", as_numbers(name)}}).map(ignore);
}

Result<void> delete_snapshot(const fs::path& directory, const std::string& name) {
  return ask(directory, "delete snapshot", {{"name", as_numbers(name)}}).map(ignore);
}

Result<void> list_snapshots(const fs::path& directory, Format format) {
  return ask(directory, "list snapshots").map([&](const Json& list) {
    if (format == Format::json) return print_json(list);
    for (const Json& snapshot : list) {
      fmt::print("{}  {}, by {}{}\n", snapshot.at("name_escaped").get<std::string>(),
                 time_in(snapshot), author_of(snapshot),
                 snapshot.at("settled") == true ? "" : ", not yet settled");
    }
  });
}

Result<void> log(const fs::path& directory, const fs::path& path, Format format) {
  const Result<Json> events = ask_about(directory, "log", path, LastLink::kept);
  PATCHFS_TRY(events);
  if (events->empty()) {
    return fail(
        std::errc::no_such_file_or_directory,
        "history has no change to {}\nGive a path inside the mount, or from the volume's root.",
        printable_path(path));
  }
  if (format == Format::json) {
    print_json(*events);
    return {};
  }
  for (const Json& event : *events)
    fmt::print("{}  {} by {}\n", time_in(event), event.at("event").get<std::string>(),
               author_of(event));
  return {};
}

Result<void> restore(const fs::path& directory, const fs::path& path, const Restore& options) {
  const fs::path target = options.to.value_or(path);
  const Result<Json> to = locate(directory, target, LastLink::kept);
  PATCHFS_TRY(to);
  Json request = {{"at", as_numbers(options.at)}, {"to", *to}, {"delete", options.deletes}};
  if (const Result<Time> time = parse_time(options.at, SystemClock().wall()))
    request["time"] = {time->seconds, time->nanoseconds};

  ProgressLine line;
  const Result<Json> outcome =
      ask_about(directory, "restore", path, LastLink::kept, request, [&](const Json& progress) {
        line.show("Restoring: " + entries(progress.at("entries")) + " so far");
      });
  PATCHFS_TRY(outcome);
  line.show("");
  fmt::print("Restored {}: {} brought back, {} removed.\n", printable_path(target),
             entries(outcome->at("restored")), format_count(outcome->at("removed")));
  const std::vector<std::string> kept = outcome->at("kept");
  if (!kept.empty()) {
    fmt::print("To undo that: sitectl restore {} {} --at {} --delete\n", shell_word(directory),
               shell_word(target), kept.front());
  }
  for (const std::string& state : std::span(kept).subspan(kept.empty() ? 0 : 1))
    fmt::print("It replaced work that was done meanwhile. That is in .snapshots/{}\n", state);
  if (outcome->at("earlier") != 0) {
    fmt::print("{} got an earlier state, as history had given that one up to a short disk.\n",
               count_of(outcome->at("earlier"), "file", "files"));
  }
  for (const Json& file : outcome->at("lost"))
    fmt::print("cannot restore: {}\n", file.at("path_escaped").get<std::string>());
  if (outcome->at("lost_count") == 0) return {};
  return fail(
      std::errc::io_error,
      "history has given up that state of {} to a short disk\nRestore from an earlier time.",
      count_of(outcome->at("lost_count"), "file", "files"));
}

}  // namespace patchfs::commands
