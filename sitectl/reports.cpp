#include "sitectl/reports.h"

#include <nlohmann/json.hpp>

#include <array>
#include <ctime>

#include "core/time_text.h"
#include "core/units.h"
#include "daemon/damage.h"
#include "sitectl/terminal.h"

namespace patchfs {
namespace {

using Json = nlohmann::json;

std::uint64_t number(const Json& object, const char* key) { return object.at(key); }
bool flag(const Json& object, const char* key) { return object.at(key) == true; }
std::string raw_text(const Json& object, const char* key) { return object.at(key); }
std::string text(const Json& object, const char* key) { return printable(raw_text(object, key)); }

std::string patches(std::uint64_t count) { return count_of(count, "patch", "patches"); }
std::string chunks(std::uint64_t count) { return count_of(count, "chunk", "chunks"); }
std::string rows(std::uint64_t count) { return count_of(count, "row", "rows"); }

std::string field(std::string_view name, std::string_view value) {
  return fmt::format("  {}: {}\n", name, value);
}

// A cause, and under it its remedy.
std::string problem_field(const std::string& problem) {
  const std::size_t end = problem.find('\n');
  const std::string cause = field("problem", printable(problem.substr(0, end)));
  return end == std::string::npos ? cause
                                  : cause + field("remedy", printable(problem.substr(end + 1)));
}

std::string heading(std::string_view kind, const Json& member) {
  const std::string name = text(member, "name");
  const std::string site = text(member, "site");
  const std::string role = member.at("role") == "keyless" ? "keyless server" : text(member, "role");
  return fmt::format("{}: {} ({}{})", kind, name, role, name == site ? "" : " at " + site);
}

std::string address_field(const Json& member) {
  const std::string address = text(member, "address");
  return field("address", address.empty() ? "none, it only dials out" : address);
}

std::string silence(const Json& peer) {
  const std::chrono::duration<double> seconds(peer.at("heard_seconds_ago").get<double>());
  return format_duration(std::chrono::duration_cast<Duration>(seconds));
}

std::string absence(const Json& peer) {
  if (peer.at("heard_seconds_ago").is_null()) return "away since this daemon started";
  return "away for " + silence(peer);
}

bool is_away(const Json& peer) { return !flag(peer, "connected") && peer.at("via").is_null(); }

std::string utc(std::int64_t seconds) { return ", " + format_time({seconds}); }

// Those that are gone and done with are left to --json.
std::string removed_block(const Json& member) {
  if (flag(member, "final") && !flag(member, "split") && !flag(member, "lapsed")) return {};
  std::string block = '\n' + heading("removed", member) + '\n' +
                      field("by", text(member, "by") + utc(member.at("time")));
  if (!flag(member, "final")) block += field("state", "not every member has heard of it yet");
  if (flag(member, "lapsed"))
    block += field("cause", "it was away too long, and rejoins by itself unless you remove it");
  if (flag(member, "split")) {
    block += problem_field(
        "it has removed this node too, so the volume is split in two\nStop one side, and run "
        "`sitectl rejoin` on each of its nodes with a token from the other.");
  }
  return block;
}

std::string peer_block(const Json& peer) {
  const std::uint64_t behind = number(peer, "behind_patches");
  const std::uint64_t missing = number(peer, "missing_chunks");
  std::string block = heading("peer", peer) + '\n' + address_field(peer);
  const char* state = behind + missing == 0 ? "up to date" : "catching up";
  if (flag(peer, "connected")) {
    block += field("state", fmt::format("{}, heard {} ago", state, silence(peer)));
  } else if (!is_away(peer)) {
    block += field("state", fmt::format("{}, reached through {}", state, text(peer, "via")));
  } else {
    block += field("state", absence(peer));
  }
  if (behind > 0) block += field("behind", patches(behind));
  if (missing > 0) block += field("fetching", chunks(missing));
  if (flag(peer, "full")) block += field("disk", "full, so it takes no more file data");
  if (peer.at("agrees") == false) {
    block += problem_field("its record differs from this node's\nRun `sitectl verify` on both.");
  }
  if (const std::string problem = raw_text(peer, "problem"); !problem.empty()) {
    block += problem_field(problem);
  }
  return block;
}

template <class Test>
std::vector<std::string> peers_where(const Json& status, Test test) {
  std::vector<std::string> names;
  for (const Json& peer : status.at("peers")) {
    if (test(peer)) names.push_back(raw_text(peer, "name"));
  }
  return names;
}

std::string queue_summary(const Json& status) {
  const std::uint64_t count = number(status, "queue_patches");
  if (count == 0) return "empty";
  const auto holders =
      peers_where(status, [](const Json& peer) { return flag(peer, "holds_queue"); });
  return fmt::format("{}, {}{}", patches(count), format_size(number(status, "queue_bytes")),
                     holders.empty() ? "" : ", waiting for " + list_of(holders));
}

// What takes space, and what keeps it from coming back.
std::string space_fields(const Json& status) {
  std::string fields = field(
      "space", fmt::format("{} of file data, {} free", format_size(number(status, "stored_bytes")),
                           format_size(number(status, "free_bytes"))));
  if (!status.at("quota_bytes").is_null()) {
    fields +=
        field("quota", fmt::format("{} used of {}", format_size(number(status, "logical_bytes")),
                                   format_size(number(status, "quota_bytes"))));
  }
  if (number(status, "queue_patches") > 0) {
    fields += field("held", "what the queued patches delete or replace, until they retire");
  }
  if (const std::uint64_t kept = number(status, "kept_patches"); kept > 0) {
    const auto holders =
        peers_where(status, [](const Json& peer) { return flag(peer, "holds_space"); });
    fields += field("held", patches(kept) + ", until every member has retired them" +
                                (holders.empty() ? "" : ": waiting for " + list_of(holders)));
  }
  const std::chrono::seconds history(number(status, "history_seconds"));
  if (flag(status, "keeps_old_data")) {
    fields += field("held",
                    "deleted and replaced data, " +
                        (history.count() == 0 ? "until every member has seen it go"
                                              : "for " + format_duration(history) + " of history"));
  }
  if (const std::uint64_t count = number(status, "snapshots"); count > 0) {
    fields += field("held", "what has changed since " + count_of(count, "snapshot", "snapshots"));
  }
  if (const std::uint64_t dead = number(status, "dead_bytes"); dead > 0) {
    fields += field("held", format_size(dead) + " that nothing needs, until it is compacted");
  }
  return fields;
}

std::string size(const Json& object, const char* key) { return format_size(number(object, key)); }

std::string cache_fields(const Json& cache) {
  const std::uint64_t hits = number(cache, "hits");
  const std::uint64_t reads = hits + number(cache, "misses");
  std::string fields = field(
      "cache", fmt::format("{} used of {}", size(cache, "used_bytes"), size(cache, "size_bytes")));
  fields += field("hit rate", reads == 0 ? "no reads yet"
                                         : fmt::format("{}% of {}", 100 * hits / reads,
                                                       count_of(reads, "read", "reads")));
  fields += field("unsent", size(cache, "unsent_bytes"));
  const bool is_whole = number(cache, "pinned_here_bytes") >= number(cache, "pinned_bytes");
  fields +=
      field("pinned",
            size(cache, "pinned_bytes") +
                (is_whole ? "" : ", of which " + size(cache, "pinned_here_bytes") + " is here"));
  for (const Json& pin : cache.at("pins")) fields += field("pin", raw_text(pin, "path_escaped"));
  if (!is_whole && number(cache, "pinned_bytes") > number(cache, "pin_limit_bytes")) {
    fields += problem_field("what is pinned has outgrown the " + size(cache, "pin_limit_bytes") +
                            " that this cache can pin\nUnpin something, or raise cache-size.");
  }
  if (flag(cache, "full")) {
    fields += problem_field(
        "the cache is full of pinned and unsent data, so writes are refused\nConnect two servers "
        "that have room, or the only one. Or unpin something, or raise cache-size.");
  }
  return fields;
}

std::string object_store_fields(const Json& store) {
  const std::string problem = raw_text(store, "problem");
  std::string fields =
      field("object store",
            fmt::format("{}, {} on this disk, {} yet to upload", problem.empty() ? "up" : "down",
                        size(store, "local_bytes"), size(store, "unsent_bytes")));
  if (problem.empty()) return fields;
  return fields + problem_field(problem) +
         field("meanwhile", "reads go to peers, and writes go on until this disk is full");
}

std::string node_block(const Json& status) {
  const bool is_mounted = !status.at("mount_point").is_null();
  std::string block =
      heading("node", status) +
      (is_mounted ? ", mounted on " + text(status, "mount_point") : ", not mounted") + '\n' +
      address_field(status);
  if (flag(status, "joining")) {
    block += field("joining", fmt::format("copying the volume, {} so far",
                                          rows(number(status, "copied_rows"))));
  }
  block += field("queue", queue_summary(status));
  if (const std::uint64_t waiting = number(status, "waiting_patches"); waiting > 0) {
    block += field("arriving", patches(waiting) + ", not yet shown");
  }
  if (const std::uint64_t missing = number(status, "missing_chunks"); missing > 0) {
    block += field("fetching", chunks(missing));
  }
  block += field("conflicts", format_count(number(status, "conflicts"))) + space_fields(status);
  if (!status.at("cache").is_null()) block += cache_fields(status.at("cache"));
  if (!status.at("object_store").is_null()) block += object_store_fields(status.at("object_store"));
  for (const Json& kept : status.at("kept_nodes")) {
    block += problem_field(kept.get<std::string>() +
                           " may hold work that a rejoin could not bring in\nMount it with "
                           "patchfsd, copy what you need, and delete it.");
  }
  if (const std::string why = raw_text(status, "outcast"); !why.empty())
    block += problem_field(why);
  if (const std::string error = raw_text(status, "commit_error"); !error.empty()) {
    block += problem_field("changes are not being saved: " + error);
  }
  return block;
}

std::string advice(const Json& status, const std::string& directory) {
  std::string lines;
  const auto away = peers_where(status, is_away);
  if (!away.empty() && !flag(status, "joining") && raw_text(status, "outcast").empty()) {
    lines += fmt::format("Work goes on while {} {} away. The queue grows until {}.\n",
                         list_of(away), away.size() == 1 ? "is" : "are",
                         away.size() == 1 ? "it returns" : "they return");
    lines += fmt::format("If {} is gone for good: sitectl remove {} {}\n",
                         away.size() == 1 ? "it" : "one",
                         status.at("role") == "server" ? directory : "DIR",
                         away.size() == 1 ? shell_word(away.front()) : "NODE");
  }
  if (flag(status, "jammed")) {
    lines +=
        "The queue or history has filled the disk, so even deleting is refused. Connect or remove "
        "the members that are away, shorten history, delete snapshots, or free space on the "
        "disk.\n";
  } else if (flag(status, "full") && raw_text(status, "commit_error").empty()) {
    lines +=
        "The disk is full, so new data is refused. Delete files, free space on it, or raise "
        "max-stored if that is set.\n";
  }
  const auto cramped = peers_where(status, [](const Json& peer) { return flag(peer, "cramped"); });
  if (flag(status, "cramped") || !cramped.empty()) {
    if (flag(status, "keeps_old_data") && number(status, "history_seconds") > 0) {
      lines += fmt::format(
          "The disk {}runs short, so history keeps only the oldest state of each file. Add space, "
          "or shorten it.\n"
          "To let go of all deleted data: sitectl set {} history 0\n",
          flag(status, "cramped") ? "" : "of " + list_of(cramped) + " ", directory);
    }
    if (number(status, "snapshots") > 0)
      lines += fmt::format("To let go of a snapshot: sitectl snapshot {} delete NAME\n", directory);
  }
  if (number(status, "conflicts") > 0) {
    lines += fmt::format("To list the conflicts: sitectl conflicts {}\n", directory);
  }
  return lines;
}

std::string author(const Json& version) { return text(version, "site") + utc(version.at("time")); }

std::string reason_for_lag(const Json& peer) {
  if (!raw_text(peer, "problem").empty()) return "refused, see `sitectl status`";
  if (is_away(peer)) return absence(peer);
  if (flag(peer, "full")) return "its disk is full";
  if (const auto behind = number(peer, "behind_patches")) return patches(behind) + " behind";
  if (const auto missing = number(peer, "missing_chunks")) return "fetching " + chunks(missing);
  return flag(peer, "connected") ? "saving"
                                 : "its word has yet to come through " + text(peer, "via");
}

}  // namespace

std::string status_report(const Json& status, const std::string& directory) {
  std::string report = node_block(status);
  for (const Json& peer : status.at("peers")) report += '\n' + peer_block(peer);
  for (const Json& member : status.at("removed")) report += removed_block(member);
  const std::string lines = advice(status, directory);
  return lines.empty() ? report : report + '\n' + lines;
}

std::string conflicts_report(const Json& conflicts) {
  if (conflicts.empty()) return "No conflicts.\n";
  std::string report;
  for (const Json& conflict : conflicts) {
    const Json& copy = conflict.at("copy");
    const Json& winner = conflict.at("winner");
    report += fmt::format("copy: {} ({})\n", raw_text(copy, "path_escaped"), author(copy));
    report += field("winner",
                    winner.is_null()
                        ? "gone, and nothing has its name now"
                        : fmt::format("{} ({})", raw_text(winner, "path_escaped"), author(winner)));
    report += '\n';
  }
  return report + "To keep a copy, `mv` it over its winner or to a new name. Else `rm` it.\n";
}

std::string verify_progress(const Json& findings) {
  const std::string phase = raw_text(findings, "phase");
  if (phase == "chunks") {
    return fmt::format("Reading file data: {} of at most {}",
                       format_size(number(findings, "bytes")),
                       format_size(number(findings, "stored_bytes")));
  }
  if (phase == "objects") return "Comparing with the object store";
  if (phase == "record") return "Reading the record: " + rows(number(findings, "rows"));
  if (phase == "repair") return "Fetching " + chunks(number(findings, "missing_chunks"));
  if (phase == "files") return "Looking for files that lack bytes";
  return phase == "peers" ? "Comparing with peers" : "";
}

std::string verify_report(const Json& findings) {
  std::string report = fmt::format(
      "file data: {} checked, {} damaged, {} still missing\nrecord: {}, {} its digest\n",
      chunks(number(findings, "chunks")), format_count(number(findings, "damaged_chunks")),
      format_count(number(findings, "missing_chunks")), rows(number(findings, "rows")),
      flag(findings, "record_matches") ? "matches" : "does not match");
  if (const std::uint64_t mended = number(findings, "mended_objects"); mended > 0)
    report += "object store: " + count_of(mended, "object", "objects") +
              " missing or damaged, and uploaded again\n";
  for (const Json& peer : findings.at("peers")) {
    const char* outcome = flag(peer, "agrees") ? "agrees" : "has a different record";
    if (peer.at("agrees").is_null())
      outcome = "not compared, as it is not connected or at another patch";
    report += fmt::format("peer {}: {}\n", text(peer, "name"), outcome);
  }
  return report;
}

Result<void> verdict(const Json& findings, const std::filesystem::path& directory) {
  constexpr std::errc kCode = std::errc::io_error;
  if (!flag(findings, "record_matches")) {
    return fail(explain(StoreDamaged("the record does not match its digest"), directory));
  }
  const auto others =
      peers_where(findings, [](const Json& peer) { return peer.at("agrees") == false; });
  if (!others.empty()) {
    return fail(kCode,
                "this node's record differs from that of {}\n"
                "Run `sitectl verify` there too. Keep both state directories, and compare the "
                "mounts before you replace either node.",
                list_of(others));
  }
  if (const std::uint64_t files = number(findings, "broken_files"); files > 0) {
    return fail(kCode,
                "{} could not be repaired\n"
                "Connect a node that has the bytes, and make room if the disk is full. Or else "
                "replace or delete what is listed.",
                count_of(files, "file", "files"));
  }
  if (const std::uint64_t missing = number(findings, "missing_chunks"); missing > 0) {
    return fail(kCode,
                "{} could not be repaired, though only deleted or replaced data is affected\n"
                "Connect a node that has the bytes, or wait until history lets go of them.",
                chunks(missing));
  }
  if (const std::uint64_t unread = number(findings, "unread_chunks"); unread > 0) {
    return fail(
        kCode,
        "{} could not be read for now\nCheck the disk or the object store, then run this again.",
        chunks(unread));
  }
  return {};
}

std::string remove_progress(const Json& progress, const std::string& name) {
  const std::string phase = raw_text(progress, "phase");
  if (phase == "looking") return "Looking for " + name;
  if (phase == "delivering") return "Waiting for " + name + " to deliver its work";
  return phase == "fetching" ? "Fetching " + chunks(number(progress, "missing_chunks")) : "Saving";
}

std::string pin_progress(const Json& progress) {
  if (flag(progress, "measuring")) return "Measuring: " + size(progress, "bytes");
  return fmt::format("Fetching: {} of {}", size(progress, "here_bytes"), size(progress, "bytes"));
}

std::string laggards(const Json& progress) {
  std::string list;
  for (const Json& name : progress.at("lagging")) {
    std::string reason = "this node, saving";
    for (const Json& peer : progress.at("status").at("peers")) {
      if (peer.at("name") == name) reason = reason_for_lag(peer);
    }
    list += fmt::format("{}{} ({})", list.empty() ? "" : ", ", printable(name.get<std::string>()),
                        reason);
  }
  return list;
}

}  // namespace patchfs
