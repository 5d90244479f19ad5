#include "sitectl/join.h"

#include <unistd.h>

#include <algorithm>
#include <cstdio>

#include "core/address.h"
#include "core/units.h"
#include "daemon/draft.h"
#include "daemon/files.h"
#include "daemon/layout.h"
#include "daemon/runtime.h"
#include "daemon/stop_signals.h"
#include "sitectl/terminal.h"

namespace patchfs {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;

constexpr Duration kKnockInterval = 250ms;
constexpr Duration kKnockPatience = 8s;
constexpr Duration kCopyPatience = 60s;  // With no peer connected.

Result<Token> read_token(std::string_view argument) {
  if (argument != "-") return parse_token(argument);
  std::string text(4 * kKiB, '\0');  // Far more than any token.
  if (isatty(STDIN_FILENO) != 0) {
    // A person ends it with Enter. In a pipe it may be wrapped over several lines.
    std::fputs("Token: ", stderr);
    text.resize(std::max<ssize_t>(read(STDIN_FILENO, text.data(), text.size()), 0));
  } else {
    text.resize(std::fread(text.data(), 1, text.size(), stdin));
  }
  return parse_token(text);
}

// Tells tokens apart, and is no secret.
std::string name_of(const Token& token) {
  return hex(view(TransportKeys::from_seed(token.secret).public_key)) + '\n';
}

// Fails with `interrupted` on a stop signal.
Result<Welcome> knock_until_answered(const Token& token, const Member& self,
                                     const Descriptor& stop_signals) {
  PATCHFS_TRY(parse_address(token.address).and_then(resolve));
  const auto opened = Transport::open(TransportKeys::from_seed(token.secret), "");
  PATCHFS_TRY(opened);
  Transport& transport = **opened;
  transport.set_contacts({{token.sponsor, token.address}});
  Result<Poller> poller = Poller::open();
  PATCHFS_TRY(poller);
  PATCHFS_TRY(poller->add(transport.fd()));
  PATCHFS_TRY(poller->add(stop_signals.get()));

  ProgressLine progress;
  progress.show("Asking " + token.address + " to admit this node");
  const SystemClock clock;
  Instant next_knock = clock.now();
  for (const Instant deadline = next_knock + kKnockPatience; clock.now() < deadline;) {
    if (clock.now() >= next_knock) {
      transport.send({.peer = token.sponsor, .lane = Lane::urgent, .bytes = knock(self)});
      next_knock = clock.now() + kKnockInterval;
    }
    const Instant wake = std::min(next_knock, transport.wake());
    for (const epoll_event& event : poller->wait(wake, clock.now())) {
      if (event.data.fd == stop_signals.get()) return fail(std::errc::interrupted, "interrupted");
    }
    const std::vector<Frame> frames = transport.poll();
    if (!frames.empty()) return read_answer(frames.front().bytes);
  }
  return fail(std::errc::timed_out,
              "the sponsor at {} is unreachable, or does not know this token\n"
              "Check that its patchfsd runs and that this machine can connect to that address. "
              "If so, run `sitectl invite DIR` there for a new token.",
              token.address);
}

Result<StateDirectory> get_admitted(const fs::path& path, const Token& token, const NewNode& node,
                                    const Descriptor& stop_signals) {
  // Whatever can fail here fails before the token is spent.
  const Result<std::unique_ptr<Draft>> begun = Draft::begin(path);
  PATCHFS_TRY(begun);
  Draft& draft = **begun;
  PATCHFS_TRY(draft.mark_joining(name_of(token)));
  const Identity identity(draft.node_seed());
  PATCHFS_TRY(Transport::open(identity.transport(), node.settings.listen));

  const Result<Welcome> welcome =
      knock_until_answered(token, node.as_member(identity), stop_signals);
  if (!welcome && welcome.error().code != std::errc::interrupted) {
    return fail(welcome.error().code, "cannot join: {}", welcome.error().what);
  }
  draft.keep();
  Result<StateDirectory> directory = welcome.and_then([&](const Welcome& given) {
    return draft.finish(node.settings, given.volume_key,
                        [&](Node& newcomer) { newcomer.join(given); });
  });
  if (directory) return directory;
  return fail(directory.error().code,
              "the join is not finished: {}\nRun the same command again to resume it.",
              directory.error().what);
}

// Why copying cannot go on, if so.
Result<void> check_copying(const Status& status, Duration alone_for) {
  if (!status.commit_error.empty()) return fail(Error{std::errc::io_error, status.commit_error});
  for (const PeerStatus& peer : status.peers) {
    if (peer.problem.empty()) continue;
    return fail(std::errc::protocol_error, "{} is refused: {}", printable(peer.member.name),
                peer.problem);
  }
  if (alone_for < kCopyPatience) return {};
  return fail(std::errc::timed_out, "the sponsor has been unreachable for {}",
              format_duration(alone_for));
}

Result<void> catch_up(Runtime& runtime) {
  const Node& node = runtime.node();
  const auto has_peer = [](const Status& status) {
    return std::ranges::any_of(status.peers, &PeerStatus::connected);
  };
  ProgressLine progress;
  Result<void> outcome;
  Instant next_look = runtime.clock().now();
  Instant last_heard = next_look;

  PATCHFS_TRY(runtime.run_until([&] {
    if (node.is_ready() && node.is_caught_up() && has_peer(node.status())) return true;
    if (runtime.should_stop()) outcome = fail(std::errc::interrupted, "interrupted");
    if (const Instant now = runtime.clock().now(); outcome && now >= next_look) {
      next_look = now + 100ms;
      const Status status = node.status();
      if (has_peer(status)) last_heard = now;
      outcome = check_copying(status, now - last_heard);
      progress.show(status.joining
                        ? "Copying the volume: " + count_of(status.copied_rows, "row", "rows")
                        : fmt::format("Catching up: {} queued, {} of file data here",
                                      count_of(status.queue_patches, "patch", "patches"),
                                      format_size(status.chunks.stored_bytes)));
    }
    return !outcome;
  }));
  return outcome;
}

Result<void> copy_volume(const StateDirectory& directory, const Descriptor& stop_signals,
                         const std::string& shown_path) {
  const Result<std::unique_ptr<Runtime>> runtime = Runtime::open(directory, stop_signals);
  PATCHFS_TRY(runtime);
  const Result<void> caught_up = catch_up(**runtime);
  const Result<void> stopped = (*runtime)->stop();
  PATCHFS_TRY(caught_up);
  PATCHFS_TRY(stopped);
  PATCHFS_TRY(directory.end_join());

  const Status status = (*runtime)->node().status();
  fmt::print("Joined the volume as {}.\nStart this node with `patchfsd {} MOUNTPOINT`.\n",
             printable(status.self.name), shown_path);
  if (status.chunks.missing_chunks > 0) {
    fmt::print("It then fetches the rest of the file data: {}.\n",
               count_of(status.chunks.missing_chunks, "chunk", "chunks"));
  }
  return {};
}

}  // namespace

Result<void> join(const fs::path& directory, std::string_view token, const NewNode& node) {
  const Result<Token> parsed = read_token(token);
  if (!parsed) return fail(parsed.error().code, "cannot join: {}", parsed.error().what);
  const Result<Descriptor> stop_signals = catch_stop_signals();
  PATCHFS_TRY(stop_signals);

  const bool resumes = check_initialised(directory) &&
                       read_small_file(directory / layout::kJoining) == name_of(*parsed);
  const Result<StateDirectory> state = resumes
                                           ? StateDirectory::open(directory)
                                           : get_admitted(directory, *parsed, node, *stop_signals);
  PATCHFS_TRY(state);

  const std::string shown_path = printable_path(directory);
  return copy_volume(*state, *stop_signals, shown_path).map_error([&](const Error& error) {
    return Error{error.code,
                 fmt::format("the join is not finished: {}\n"
                             "Resume it with the same command, or with `patchfsd {} MOUNTPOINT`.",
                             error.what, shown_path)};
  });
}

}  // namespace patchfs
