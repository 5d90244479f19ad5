#include "daemon/descriptions.h"

#include "core/units.h"
#include "daemon/state_directory.h"
#include "node/node.h"

namespace patchfs {
namespace {

using Json = nlohmann::json;

Json describe(const Member& member) {
  return {{"name", member.name},
          {"site", member.site},
          {"role", member.cache     ? "cache"
                   : member.keyless ? "keyless"
                                    : "server"},
          {"id", hex(make_key(member.id()))},
          {"address", member.address}};
}

Json describe(const Tally& tally) {
  return {
      {"files", tally.files}, {"directories", tally.directories}, {"logical_bytes", tally.bytes}};
}

Json quota_of(const Node& node) {
  const std::optional<std::uint64_t>& quota = node.queue().settings().quota_bytes;
  return quota > 0 ? Json(*quota) : Json();
}

Json describe(const PeerStatus& peer) {
  Json json = describe(peer.member);
  json["connected"] = peer.connected;
  json["via"] = peer.via.empty() ? Json() : Json(peer.via);
  json["heard_seconds_ago"] =
      peer.heard_ago ? Json(std::chrono::duration<double>(*peer.heard_ago).count()) : Json();
  json["behind_patches"] = peer.behind_patches;
  json["missing_chunks"] = peer.missing_chunks;
  json["full"] = peer.full;
  json["cramped"] = peer.cramped;
  json["holds_queue"] = peer.holds_queue;
  json["holds_space"] = peer.holds_space;
  json["agrees"] = or_null(peer.agrees);
  json["problem"] = peer.problem;
  return json;
}

Json describe(const RemovedStatus& removed) {
  Json json = describe(removed.member);
  json["by"] = removed.by;
  json["time"] = removed.time.seconds;
  json["final"] = removed.is_final;
  json["split"] = removed.is_split;
  json["lapsed"] = removed.has_lapsed;
  return json;
}

Json describe(const CacheStatus& cache, const std::vector<Bytes>& pinned_paths) {
  const std::uint64_t reads = cache.hits + cache.misses;
  Json json = {
      {"size_bytes", cache.size_bytes},
      {"used_bytes", cache.used_bytes},
      {"pinned_bytes", cache.pinned_bytes},
      {"pinned_here_bytes", cache.pinned_here_bytes},
      {"pin_limit_bytes", cache.pin_limit_bytes},
      {"unsent_bytes", cache.unsent_bytes},
      {"hits", cache.hits},
      {"misses", cache.misses},
      {"hit_rate",
       reads == 0 ? Json() : Json(static_cast<double>(cache.hits) / static_cast<double>(reads))},
      {"full", cache.is_full}};
  Json& pins = json["pins"] = Json::array();
  for (const Bytes& path : pinned_paths) add_path(pins.emplace_back(), path.empty() ? "." : path);
  return json;
}

}  // namespace

// JSON holds only UTF-8, so a path also comes in an escaped form that loses nothing.
void add_path(Json& object, ByteView path, const std::string& key) {
  object[key] = path;
  object[key + "_escaped"] = printable(path);
}

Json describe_author(const Node& node, NodeId author, Time time) {
  const Log* log = node.logs().find(author);
  return {{"node", node.logs().name_of(author)},
          {"site", log == nullptr ? "unknown" : log->member.site},
          {"time", time.seconds}};
}

Json describe_status(const Requests::Context& context) {
  const Status status = context.node.status();
  Json json = describe(status.self);
  json["mount_point"] = context.mount_point ? Json(context.mount_point->native()) : Json();
  json["contact"] = status.self.address.empty()
                        ? Json()
                        : Json(to_text(Contact{status.self.transport_key, status.self.address}));
  json["outcast"] = status.outcast;
  json["joining"] = status.joining;
  json["copied_rows"] = status.copied_rows;
  json["queue_patches"] = status.queue_patches;
  json["queue_bytes"] = status.queue_bytes;
  json["frontier_age_seconds"] = status.frontier_age / std::chrono::seconds(1);
  json["waiting_patches"] = status.waiting_patches;
  json["kept_patches"] = status.kept_patches;
  json["retired_patches"] = status.retired_patches;
  json["keeps_old_data"] = status.has_graves || status.history_states > 0 || status.is_sweeping;
  json["history_states"] = status.history_states;
  json["history_since"] = status.history_since ? Json(status.history_since->seconds) : Json();
  json["collecting"] = status.has_graves || status.is_sweeping;
  json["snapshots"] = status.snapshots;
  json["cramped"] = status.cramped;
  json["history_seconds"] = status.history_seconds;
  json["conflicts"] = status.conflicts;
  json["stored_bytes"] = status.chunks.stored_bytes;
  json["dead_bytes"] = status.chunks.dead_bytes;
  json["missing_chunks"] = status.chunks.missing_chunks;
  json["free_bytes"] = context.node.space().free_bytes;
  json["logical_bytes"] = context.node.queue().usage().total().bytes;
  json["quota_bytes"] = quota_of(context.node);
  json["full"] = status.full;
  json["jammed"] = status.jammed;
  json["commit_error"] = status.commit_error;
  json["cache"] = status.cache ? describe(*status.cache, context.node.pinned_paths()) : Json();
  json["object_store"] = !status.depot ? Json()
                                       : Json{{"problem", status.depot->problem},
                                              {"local_bytes", status.depot->local_bytes},
                                              {"unsent_bytes", status.depot->unsent_bytes}};
  Json& kept = json["kept_nodes"] = Json::array();
  for (const std::filesystem::path& path : kept_nodes(context.directory))
    kept.push_back(path.native());
  Json& peers = json["peers"] = Json::array();
  for (const PeerStatus& peer : status.peers) peers.push_back(describe(peer));
  Json& removed = json["removed"] = Json::array();
  for (const RemovedStatus& each : status.removed) removed.push_back(describe(each));
  return json;
}

Json describe_usage(Node& node) {
  const Usage& usage = node.queue().usage();
  Json json = describe(usage.total());
  json["quota_bytes"] = quota_of(node);
  json["stored_bytes"] = node.chunks().usage().stored_bytes;
  Json& owners = json["owners"] = Json::array();
  for (const auto& [uid, tally] : usage.by_owner())
    owners.emplace_back(describe(tally))["uid"] = uid;
  Json& peers = json["peers"] = Json::array();
  for (const auto& [peer, count] : node.traffic()) {
    peers.push_back({{"name", node.logs().name_of(peer)},
                     {"id", hex(make_key(peer))},
                     {"bytes_in", count.in_bytes},
                     {"bytes_out", count.out_bytes}});
  }
  return json;
}

Json describe_version(ByteView path, const std::string& site, Time time) {
  Json json = {{"site", site}, {"time", time.seconds}};
  add_path(json, path);
  return json;
}

}  // namespace patchfs
