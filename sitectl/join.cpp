#include "sitectl/join.h"

#include <unistd.h>

#include <algorithm>
#include <cstdio>

#include "core/address.h"
#include "core/files.h"
#include "core/units.h"
#include "daemon/draft.h"
#include "daemon/layout.h"
#include "daemon/runtime.h"
#include "daemon/stop_signals.h"
#include "queue/membership.h"
#include "sitectl/terminal.h"

namespace patchfs {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;

constexpr Duration kKnockInterval = 250ms;
constexpr Duration kKnockPatience = 8s;
constexpr Duration kCopyPatience = 60s;  // With no peer connected.

std::string read_stdin() {
  std::string text(16 * kKiB, '\0');  // Far more than any token.
  if (isatty(STDIN_FILENO) != 0) {
    // A person ends it with Enter. In a pipe it may be wrapped over several lines.
    std::fputs("Token: ", stderr);
    text.resize(std::max<ssize_t>(read(STDIN_FILENO, text.data(), text.size()), 0));
  } else {
    text.resize(std::fread(text.data(), 1, text.size(), stdin));
  }
  return text;
}

// The first sponsor to answer decides. Fails with `interrupted` on a stop signal.
Result<Welcome> knock_until_answered(const Token& token, const Bytes& knock,
                                     const Descriptor& stop_signals) {
  std::vector<std::string> addresses;
  addresses.reserve(token.sponsors.size());
  for (const Contact& sponsor : token.sponsors) addresses.push_back(sponsor.address);
  if (addresses.size() == 1) PATCHFS_TRY(parse_address(addresses.front()).and_then(resolve));
  const auto opened = Transport::open(token.transport(), "");
  PATCHFS_TRY(opened);
  Transport& transport = **opened;
  transport.set_contacts(token.sponsors);
  Result<Poller> poller = Poller::open();
  PATCHFS_TRY(poller);
  PATCHFS_TRY(poller->add(transport.fd()));
  PATCHFS_TRY(poller->add(stop_signals.get()));

  ProgressLine progress;
  progress.show("Asking " + list_of(addresses) + " to admit this node");
  const SystemClock clock;
  Instant next_knock = clock.now();
  for (const Instant deadline = next_knock + kKnockPatience; clock.now() < deadline;) {
    if (clock.now() >= next_knock) {
      for (const Contact& sponsor : token.sponsors)
        transport.send({sponsor.key, Lane::urgent, knock});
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
              "If so, {}.",
              list_of(addresses),
              token.volume_key ? "name another server with --via"
                               : "run `sitectl invite DIR` there for a new token");
}

Result<StateDirectory> knock_and_settle(const fs::path& path, const Token& token,
                                        const NewNode& node, const Descriptor& stop_signals) {
  // Whatever can fail here fails before the token is spent.
  const Result<std::unique_ptr<Draft>> begun = Draft::begin(path);
  PATCHFS_TRY(begun);
  Draft& draft = **begun;
  PATCHFS_TRY(draft.mark_joining(name_of(token)));
  const Identity identity(draft.node_seed());
  PATCHFS_TRY(Transport::open(identity.transport(), node.settings.listen));

  Member self = node.as_member(identity);
  if (token.volume_key) self.warrant = Identity(token.secret).sign(warrant_text(self));
  const Result<Welcome> welcome =
      knock_until_answered(token, knock(self, node.replaces, node.founder), stop_signals);
  if (!welcome && welcome.error().code != std::errc::interrupted) {
    return fail(welcome.error().code, "cannot join: {}", welcome.error().what);
  }
  draft.keep();
  Result<StateDirectory> directory = welcome.and_then([&](const Welcome& given) {
    NodeSettings settings = node.settings;
    if (given.newcomer.cache)
      settings.cache_size =
          exact_size(parse_cache_size(settings.cache_size).value_or(kDefaultCacheBytes));
    return draft.finish(settings, token.volume_key ? token.volume_key : given.volume_key,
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
    if (peer.problem.empty() || (!status.joining && status.outcast.empty())) continue;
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
  // Under steady writing a peer always has more, so what counts is what it had when it was first
  // met.
  std::optional<Marks> goal;
  const auto has_caught_up = [&] {
    if (!goal) goal = node.shown_by_peers();
    const Marks shown = goal ? node.shown() : Marks();
    return goal && std::ranges::all_of(*goal, [&](Mark mark) { return includes(shown, mark); });
  };
  ProgressLine progress;
  Result<void> outcome;
  Instant next_look = runtime.clock().now();
  Instant last_heard = next_look;

  PATCHFS_TRY(runtime.run_until([&] {
    if (has_caught_up()) return true;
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

}  // namespace

Result<Token> read_token(std::string_view text, const std::optional<Contact>& via) {
  Result<Token> token = parse_token(text == "-" ? read_stdin() : std::string(text));
  if (!token) return fail(token.error().code, "cannot join: {}", token.error().what);
  if (via) token->sponsors = {*via};
  if (!token->sponsors.empty()) return token;
  return fail(std::errc::invalid_argument,
              "cannot join: no server listened when this token was made\nName one with --via.");
}

std::string name_of(const Token& token) { return hex(view(token.transport().public_key)) + '\n'; }

Result<StateDirectory> get_admitted(const fs::path& directory, const Token& token,
                                    const NewNode& node, const Descriptor& stop_signals) {
  const bool resumes = check_initialised(directory) &&
                       read_small_file(directory / layout::kJoining) == name_of(token);
  return resumes ? StateDirectory::open(directory)
                 : knock_and_settle(directory, token, node, stop_signals);
}

Result<Joined> copy_volume(const StateDirectory& directory, const Descriptor& stop_signals) {
  const Result<std::unique_ptr<Runtime>> runtime = Runtime::open(directory, stop_signals);
  PATCHFS_TRY(runtime);
  const Result<void> caught_up = catch_up(**runtime);
  const Result<void> stopped = (*runtime)->stop();
  Node& node = (*runtime)->node();
  // A cache's successor has lapsed in its turn, so the next try needs this token.
  if (const auto token = node.readmission();
      token && directory.path().filename() == layout::kSuccessor) {
    PATCHFS_TRY(
        replace_file(directory.path().parent_path() / layout::kReadmission, to_text(*token)));
  }
  PATCHFS_TRY(caught_up);
  PATCHFS_TRY(stopped);
  return Joined{node.self().name, node.chunks().usage().missing_chunks};
}

Result<void> join(const fs::path& directory, const Token& token, const NewNode& node) {
  const Result<Descriptor> stop_signals = catch_stop_signals();
  PATCHFS_TRY(stop_signals);
  const Result<StateDirectory> state = get_admitted(directory, token, node, *stop_signals);
  PATCHFS_TRY(state);

  const std::string start =
      fmt::format("patchfsd {}{}", printable_path(directory),
                  is_present(*state / layout::kVolumeKey) ? " MOUNTPOINT" : "");
  const Result<Joined> joined = copy_volume(*state, *stop_signals);
  if (!joined) {
    return fail(joined.error().code,
                "the join is not finished: {}\nResume it with the same command, or with `{}`.",
                joined.error().what, start);
  }
  PATCHFS_TRY(state->end_join());
  fmt::print("Joined the volume as {}.\nStart this node with `{}`.\n", printable(joined->name),
             start);
  if (joined->missing_chunks > 0) {
    fmt::print("It then fetches the rest of the file data: {}.\n",
               count_of(joined->missing_chunks, "chunk", "chunks"));
  }
  return {};
}

}  // namespace patchfs
