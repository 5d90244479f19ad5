#include "sitectl/commands.h"

#include <absl/functional/function_ref.h>
#include <unistd.h>
#include <nlohmann/json.hpp>

#include <csignal>
#include <thread>

#include "core/files.h"
#include "core/units.h"
#include "sitectl/ask.h"
#include "sitectl/reports.h"
#include "sitectl/terminal.h"

namespace patchfs::commands {
namespace {

namespace fs = std::filesystem;
using Json = nlohmann::json;

std::int64_t milliseconds(Duration duration) {
  return std::chrono::ceil<std::chrono::milliseconds>(duration).count();
}

Result<void> bring_here(const fs::path& directory, std::string_view command, const fs::path& path,
                        std::string_view done) {
  ProgressLine line;
  const Result<Json> result =
      ask_about(directory, command, path, LastLink::followed, {}, [&](const Json& progress) {
        progress.at("measuring") == true
            ? line.show(pin_progress(progress))
            : line.show(pin_progress(progress), progress.at("here_bytes"), progress.at("bytes"));
      });
  PATCHFS_TRY(result);
  line.show("");
  fmt::print("{} {}: {}.\n", done, printable_path(path), format_size(result->at("bytes")));
  return {};
}

}  // namespace

Result<void> invite(const fs::path& directory, Invitee invitee, Duration lifetime) {
  const Result<Json> token = ask(directory, "invite",
                                 {{"expires_ms", milliseconds(lifetime)},
                                  {"keyless", invitee == Invitee::keyless},
                                  {"cache", invitee == Invitee::cache},
                                  {"recovery", invitee == Invitee::recovery}});
  PATCHFS_TRY(token);
  fmt::print("{}\n", token->get<std::string>());
  if (invitee != Invitee::recovery) return {};
  fmt::print(stderr,
             "This token holds the volume's key, so keep it offline. It replaces any earlier one, "
             "and works at every server once `sitectl sync {}` has returned.\n",
             printable_path(directory));
  return {};
}

Result<void> remove(const fs::path& directory, const std::string& node, bool force) {
  ProgressLine line;
  const std::string name = printable(node);
  const auto show = [&](const Json& progress) { line.show(remove_progress(progress, name)); };
  const Result<Json> result = ask(directory, "remove", {{"node", node}, {"force", force}}, show);
  PATCHFS_TRY(result);
  line.show("");
  fmt::print("Removed {}{}\n", name,
             result->at("delivered") == true
                 ? ", after it had delivered its work."
                 : ". Any work that it had not sent stays there, for `sitectl rejoin`.");
  return {};
}

Result<void> dial(const fs::path& directory, const std::string& node, const std::string& address) {
  return ask(directory, "dial", {{"node", node}, {"address", address}}).map(ignore);
}

Result<void> status(const fs::path& directory, Format format) {
  return ask(directory, "status").map([&](const Json& status) {
    if (format == Format::json) return print_json(status);
    fmt::print("{}", status_report(status, printable_path(directory)));
  });
}

Result<void> watch_status(const fs::path& directory, Format format) {
  std::signal(SIGPIPE, SIG_DFL);
  const bool redraws = format == Format::text && isatty(STDOUT_FILENO) != 0;
  for (;; std::this_thread::sleep_for(std::chrono::seconds(1))) {
    const Result<Json> status = ask(directory, "status");
    PATCHFS_TRY(status);
    if (format == Format::json) {
      print_json(*status, -1);
    } else {
      fmt::print("{}{}\n", redraws ? "\033[H\033[2J" : "",
                 status_report(*status, printable_path(directory)));
    }
    std::fflush(stdout);
  }
}

Result<void> sync(const fs::path& directory, bool all, std::optional<Duration> timeout) {
  Json request = {{"all", all}};
  if (timeout) request["timeout_ms"] = milliseconds(*timeout);
  ProgressLine line;
  std::uint64_t most_patches = 0;
  const auto show = [&](const Json& progress) {
    std::uint64_t patches = 0;
    for (const Json& peer : progress.at("status").at("peers"))
      patches += peer.at("behind_patches").get<std::uint64_t>();
    most_patches = std::max(most_patches, patches);
    line.show("Waiting for " + laggards(progress), most_patches - patches, most_patches);
  };
  const Duration patience = timeout ? *timeout + std::chrono::seconds(5) : Duration::zero();
  const Result<Json> result = ask(directory, "sync", request, show, patience);
  PATCHFS_TRY(result);
  if (result->at("lagging").empty()) return {};
  return fail(std::errc::timed_out,
              "timed out waiting for {}\n"
              "Delivery goes on by itself. Run `sitectl sync {}` again to wait longer.",
              laggards(*result), printable_path(directory));
}

Result<void> conflicts(const fs::path& directory, Format format) {
  return ask(directory, "conflicts").map([&](const Json& list) {
    if (format == Format::json) return print_json(list);
    fmt::print("{}", conflicts_report(list));
  });
}

Result<void> verify(const fs::path& directory, Format format) {
  ProgressLine line;
  Json broken = Json::array();
  const auto show = [&](const Json& progress) {
    for (const Json& file : progress.at("broken")) {
      line.show("");
      if (format == Format::json) broken.push_back(file);
      if (format == Format::text)
        fmt::print("cannot repair: {}\n", file.at("path_escaped").get<std::string>());
    }
    progress.at("phase") == "chunks"
        ? line.show(verify_progress(progress), progress.at("bytes"), progress.at("stored_bytes"))
        : line.show(verify_progress(progress));
  };
  Result<Json> findings = ask(directory, "verify", {}, show);
  PATCHFS_TRY(findings);
  show(*findings);
  (*findings)["broken"] = broken;
  findings->erase("phase");
  format == Format::json ? print_json(*findings) : fmt::print("{}", verify_report(*findings));
  return verdict(*findings, directory);
}

Result<void> pin(const fs::path& directory, const fs::path& path) {
  return bring_here(directory, "pin", path, "Pinned");
}

Result<void> prefetch(const fs::path& directory, const fs::path& path) {
  return bring_here(directory, "prefetch", path, "Prefetched");
}

Result<void> unpin(const fs::path& directory, const fs::path& path) {
  return ask_about(directory, "unpin", path, LastLink::followed).map([&](const Json& pins) {
    fmt::print("{} {}.\n", pins == 0 ? "Nothing was pinned in" : "Unpinned", printable_path(path));
  });
}

}  // namespace patchfs::commands
