// Requests about locks.
#include "daemon/descriptions.h"
#include "daemon/handlers.h"

namespace patchfs::handlers {
namespace {

Json describe(const std::vector<Lock>& locks) {
  Json list = Json::array();
  for (const Lock& lock : locks) {
    list.push_back({{"pid", lock.pid},
                    {"call", lock.family == Lock::Family::flock ? "flock" : "fcntl"},
                    {"exclusive", lock.type == Lock::Type::exclusive},
                    {"start", lock.first},
                    {"length", lock.last == INT64_MAX ? 0 : lock.last - lock.first + 1}});
  }
  return list;
}

Spelling spelling_at(const Node& node) { return {node.tree(), node.key(), node.logs()}; }

}  // namespace

Started locks(const Context& context, const Json& /*request*/) {
  Node& node = context.node;
  PATCHFS_TRY(node.check_key("read names"));
  Json list = Json::array();
  for (const Locks::Standing& standing : node.volume().locks().survey()) {
    const std::vector<Id> links =
        live_links(node.tree(), standing.inode, load<Inode>(node.tree(), standing.inode));
    Json& file = list.emplace_back(Json{{"holder", node.logs().name_of(standing.holder)},
                                        {"reachable", node.reaches(standing.holder)},
                                        {"held", describe(standing.held)},
                                        {"wanted", describe(standing.wanted)}});
    add_path(file, links.empty() ? "" : spelling_at(node).path_of(links.front()));
    Json& waiters = file["waiters"] = Json::array();
    for (const NodeId waiter : standing.waiters) waiters.push_back(node.logs().name_of(waiter));
  }
  return tasks::answer(std::move(list));
}

Started unlock(const Context& context, const Json& request) {
  Node& node = context.node;
  PATCHFS_TRY(node.check_key("take a lock's token"));
  PATCHFS_TRY(node.check_standing());
  const std::optional<Id> id = spelling_at(node).link_of(bytes_in(request));
  const Link link = id ? load<Link>(node.tree(), *id) : Link{};
  if (!S_ISREG(link.type)) {
    return fail(std::errc::invalid_argument,
                "{}\n`sitectl locks DIR` lists the files that are waited for.",
                id ? "only a regular file has a token" : "there is no such file");
  }
  const NodeId holder = node.volume().locks().take(link.inode);
  return tasks::answer_once_durable(
      context, holder == node.logs().self() ? Json() : Json(node.logs().name_of(holder)));
}

}  // namespace patchfs::handlers
