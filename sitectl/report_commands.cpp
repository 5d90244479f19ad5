// `sitectl usage` and `watch`.
#include <csignal>

#include "core/time_text.h"
#include "core/units.h"
#include "sitectl/ask.h"
#include "sitectl/commands.h"
#include "sitectl/terminal.h"

namespace patchfs::commands {
namespace {

namespace fs = std::filesystem;
using Json = nlohmann::json;

std::string exactly(const Json& bytes) {
  return fmt::format("{} ({} bytes)", format_size(bytes), format_count(bytes));
}

std::string contents(const Json& tally) {
  return fmt::format("{} in {} and {}", exactly(tally.at("logical_bytes")),
                     count_of(tally.at("files"), "file", "files"),
                     count_of(tally.at("directories"), "directory", "directories"));
}

void print_event(const Json& event) {
  const auto text = [&](const char* key) { return event.at(key).get<std::string>(); };
  if (!event.contains("path"))
    return fmt::print("overflow: some changes were left out, as they were not read in time\n");
  fmt::print("{}  {} {} {}{}\n", format_time({event.at("time")}), printable(text("site")),
             text("event"), event.contains("from") ? text("from_escaped") + " -> " : "",
             text("path_escaped"));
}

}  // namespace

Result<void> usage(const fs::path& directory, Format format) {
  return ask(directory, "usage").map([&](const Json& usage) {
    if (format == Format::json) return print_json(usage);
    fmt::print("logical: {}\nquota: {}\nstored here: {}\n", contents(usage),
               usage.at("quota_bytes").is_null() ? "none" : exactly(usage.at("quota_bytes")),
               exactly(usage.at("stored_bytes")));
    for (const Json& owner : usage.at("owners"))
      fmt::print("uid {}: {}\n", owner.at("uid").get<std::uint32_t>(), contents(owner));
    for (const Json& peer : usage.at("peers")) {
      fmt::print("peer {}: {} in, {} out\n", printable(peer.at("name").get<std::string>()),
                 exactly(peer.at("bytes_in")), exactly(peer.at("bytes_out")));
    }
  });
}

Result<void> watch(const fs::path& directory, const fs::path& path, Format format) {
  std::signal(SIGPIPE, SIG_DFL);
  const auto print = [&](const Json& events) {
    for (const Json& event : events)
      format == Format::json ? print_json(event, -1) : print_event(event);
    std::fflush(stdout);
  };
  return ask_about(directory, "watch", path, LastLink::followed, {}, print).map(ignore);
}

}  // namespace patchfs::commands
