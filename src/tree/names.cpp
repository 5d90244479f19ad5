#include "tree/names.h"

#include <ranges>

#include "tree/graves.h"

namespace patchfs {

void Names::place(Id id, Link link, Arrival arrival) {
  link.place.directory = revive_directory(link.place.directory);
  settle(id, std::move(link), arrival);
}

// Requires: its directory is live.
void Names::settle(Id id, Link link, Arrival arrival) {
  const std::optional<Id> rival_id = link.tag ? std::nullopt : link_at(tree_, link.place);
  if (std::optional<Link> rival = rival_id ? find<Link>(tree_, *rival_id) : std::nullopt) {
    if (link.is_directory() && rival->is_directory() && arrival == Arrival::made) {
      link.alias = *rival_id;
      bury(id, std::move(link));
      return;
    }
    const bool gives_way = link.is_directory() == rival->is_directory()
                               ? arrival == Arrival::polite || link.yields
                               : rival->is_directory();
    if (gives_way) {
      link.tag = last_writer(tree_, link);
    } else {
      rival->tag = last_writer(tree_, *rival);
      enter(*rival_id, *rival);
    }
  }
  link.died.reset();
  enter(id, link);
  count(id, link, +1);
}

void Names::enter(Id id, const Link& link) {
  save(tree_, id, link);
  tree_.put(entry_key(id, link), make_key(id));
  if (link.tag) tree_.put(make_key(kVolume, Kind::conflict, id), {});
}

void Names::retag(Id id) {
  auto link = load<Link>(tree_, id);
  if (!link.tag) return;
  if (!link.died) tree_.erase(entry_key(id, link));
  link.tag = {patch_.stamp.node, patch_.time};
  link.died ? save(tree_, id, link) : enter(id, link);
}

void Names::lift(Id id, Link& link) {
  if (link.died) return;
  link.died = patch_.stamp;
  tree_.erase(entry_key(id, link));
  if (link.tag) tree_.erase(make_key(kVolume, Kind::conflict, id));
  count(id, link, -1);
}

void Names::count(Id id, const Link& link, int change) {
  update<Inode>(tree_, link.inode, [&](Inode& inode) {
    inode.names += change;
    inode.ctime = patch_.time;
  });
  if (id != link.inode) {
    const Bytes key = make_key(link.inode, Kind::name, id);
    change > 0 ? tree_.put(key, {}) : tree_.erase(key);
  }
  const Id directory = link.place.directory;
  save(tree_, directory, Listing{patch_.time, patch_.time});
  if (link.is_directory()) {
    save(tree_, directory, Subdirectories{load<Subdirectories>(tree_, directory).count + change});
  }
}

void Names::remove(Id id) {
  std::optional<Link> link = find<Link>(tree_, id);
  if (!link) return;
  lift(id, *link);
  bury(id, *std::move(link));
}

void Names::bury(Id id, Link link) {
  link.died = patch_.stamp;
  save(tree_, id, link);
  dig_grave(tree_, patch_.stamp, id);
  update<Inode>(tree_, link.inode, [&](Inode& inode) {
    if (inode.names == 0) inode.removed = id;
  });
}

void Names::park(Id id, Link link) {
  // Its dead parents get new graves with it, so that none is collected before it.
  for (std::size_t step = 0; step < kMaxDepth; ++step) {
    link.died = patch_.stamp;
    link.place.directory = resolve_alias(tree_, link.place.directory);
    save(tree_, id, link);
    dig_grave(tree_, patch_.stamp, id);
    id = link.place.directory;
    link = load<Link>(tree_, id);
    if (!link.died || link.died == patch_.stamp) return;
  }
}

Id Names::revive_directory(Id id) {
  std::vector<Id> dead;
  for (std::size_t step = 0; id != kRoot; ++step) {
    const Link link = load<Link>(tree_, id);
    if (!link.is_directory() || step == kMaxDepth) {
      id = kRoot;  // What was put in a directory that is no more still gets a name.
      if (step == kMaxDepth) dead.clear();  // They are their own parents.
    } else if (link.alias) {
      id = link.alias;
    } else if (link.died) {
      dead.push_back(std::exchange(id, link.place.directory));
    } else {
      break;
    }
  }
  for (const Id child : std::views::reverse(dead)) {
    Link link = load<Link>(tree_, child);
    link.place.directory = id;
    if (link.died && !link.alias) settle(child, std::move(link), Arrival::made);
    id = resolve_alias(tree_, child);
  }
  return id;
}

void Names::revive_file(Id inode, Arrival arrival) {
  const auto file = load<Inode>(tree_, inode);
  if (file.names > 0) return;
  if (std::optional<Link> link = find<Link>(tree_, file.removed); link && link->died) {
    place(file.removed, *std::move(link), arrival);
  }
}

}  // namespace patchfs
