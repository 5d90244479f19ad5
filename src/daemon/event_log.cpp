#include "daemon/event_log.h"

#include <spdlog/pattern_formatter.h>
#include <spdlog/sinks/stdout_sinks.h>
#include <spdlog/spdlog.h>
#include <sys/stat.h>

#include <cstdlib>

#include "core/units.h"
#include "node/node.h"
#include "sync/tuning.h"

namespace patchfs {
namespace {

// A cause and its remedy are one event.
std::string one_line(std::string text) {
  if (const std::size_t end = text.find('\n'); end != std::string::npos) text.replace(end, 1, ". ");
  return printable(text);
}

std::string_view presence_of(const PeerStatus& peer) {
  if (peer.connected) return "connected";
  return peer.via.empty() ? "away" : "reached through others";
}

// systemd names the stream, which a child that is redirected would not have.
bool logs_to_journal() {
  const char* stream = std::getenv("JOURNAL_STREAM");
  struct stat file{};
  return stream != nullptr && fstat(STDERR_FILENO, &file) == 0 &&
         stream == fmt::format("{}:{}", file.st_dev, file.st_ino);
}

// The journal adds the time, and reads a line's priority from its start.
class JournalFormat final : public spdlog::formatter {
 public:
  void format(const spdlog::details::log_msg& message, spdlog::memory_buf_t& line) override {
    const int priority = message.level >= spdlog::level::err    ? 3
                         : message.level == spdlog::level::warn ? 4
                                                                : 6;
    fmt::format_to(std::back_inserter(line), "<{}>{}\n", priority, message.payload);
  }

  [[nodiscard]] std::unique_ptr<formatter> clone() const override {
    return std::make_unique<JournalFormat>();
  }
};

}  // namespace

void EventLog::open() {
  spdlog::set_default_logger(spdlog::stderr_logger_st("patchfsd"));
  spdlog::set_pattern("%Y-%m-%d %H:%M:%S.%e %l: %v");
  if (logs_to_journal()) spdlog::set_formatter(std::make_unique<JournalFormat>());
}

void EventLog::info(std::string_view line) { spdlog::info(line); }

void EventLog::observe(const Node& node, Instant now) {
  if (now < next_look_) return;
  next_look_ = now + std::chrono::milliseconds(500);
  Status status = node.status();
  // A node whose commits fail takes no new data, whatever room there is.
  if (!status.commit_error.empty()) status.full = last_.full;

  if (status.joining != last_.joining) {
    spdlog::info(status.joining ? "copying the volume from the sponsor" : "the volume is copied");
  }
  if (status.commit_error != last_.commit_error) {
    if (status.commit_error.empty()) {
      spdlog::info("changes are being saved again");
    } else {
      spdlog::error("changes are not being saved: " + one_line(status.commit_error));
    }
  }
  if (status.outcast != last_.outcast && !status.outcast.empty())
    spdlog::error(one_line(status.outcast));
  for (const RemovedStatus& removed : status.removed) {
    if (peers_.erase(removed.member.signing_key) == 0) continue;
    spdlog::info("peer " + printable(removed.member.name) + " was removed by " +
                 printable(removed.by));
  }
  const auto problem_of = [](const Status& of) { return of.depot ? of.depot->problem : ""; };
  if (problem_of(status).empty() != problem_of(last_).empty()) {
    problem_of(status).empty()
        ? spdlog::info("the object store works again")
        : spdlog::error("the object store fails: " + one_line(problem_of(status)));
  }
  if (status.cramped && !last_.cramped && status.history_seconds > 0)
    spdlog::warn("the disk runs short, so history keeps only the oldest state of each file");
  if (status.full && !last_.full) {
    spdlog::warn("the disk is full, so new data is refused. Delete files, or free space on it.");
  } else if (last_.full && !status.full) {
    spdlog::info("the disk has room again");
  }

  if (const bool is_full = status.cache && status.cache->is_full;
      is_full != (last_.cache && last_.cache->is_full)) {
    is_full ? spdlog::warn("the cache is full of pinned and unsent data, so writes are refused")
            : spdlog::info("the cache has room again");
  }

  for (const PeerStatus& peer : status.peers) observe(peer, now);
  last_ = std::move(status);
}

void EventLog::observe(PeerStatus peer, Instant now) {
  KnownPeer& known = peers_.try_emplace(peer.member.signing_key, now).first->second;
  const PeerStatus& before = known.status;
  if (!peer.agrees) peer.agrees = before.agrees;  // It is only known now and then.

  const std::string name = "peer " + printable(peer.member.name);
  const bool may_yet_connect = known.presence.empty() && now - known.since < SyncTuning().silence;
  if (presence_of(peer) != known.presence && (peer.connected || !may_yet_connect)) {
    known.presence = presence_of(peer);
    spdlog::info("{} is {}", name, known.presence);
  }
  if (peer.problem != before.problem && !peer.problem.empty()) {
    spdlog::error(name + " is refused: " + one_line(peer.problem));
  }
  if (peer.full && !before.full) spdlog::warn(name + " has a full disk");
  if (peer.agrees == false && before.agrees != false) {
    spdlog::error(name + " has a different record. Run `sitectl verify` on both nodes.");
  }
  known.status = std::move(peer);
}

}  // namespace patchfs
