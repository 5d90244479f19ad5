#include "cache/pins.h"

#include <algorithm>

#include "core/overloaded.h"
#include "tree/extents.h"

namespace patchfs {
namespace {

Bytes key_of(const Place& place) { return make_key(place.directory, ByteView(place.name)); }

// A conflict copy does not have the name that it is stored under.
Place name_of(const View& tree, Id id) {
  Link link = load<Link>(tree, id);
  return link.tag ? Place{} : std::move(link.place);
}

Id map_of(const View& tree, Id inode) {
  return load<Version>(tree, load<Inode>(tree, inode).version).map;
}

}  // namespace

Pins::Pins(Buffer& rows, const View& tree) : rows_(rows), tree_(tree) {
  const Bytes prefix = make_key(CacheRow::pin);
  rows.scan(Table::cache, prefix, end_of_prefix(prefix), [&](Row row) {
    pins_[key_part<Id>(row.key, prefix.size())] = {key_part<Id>(row.value),
                                                   Bytes(row.value.substr(Id::kBytes))};
    places_.emplace(row.value);
    return true;
  });
}

void Pins::set(Id link, const Place& place) {
  remove(link);
  pins_[link] = place;
  places_.insert(key_of(place));
  rows_.put(Table::cache, make_key(CacheRow::pin, link), key_of(place));
}

void Pins::add(Id link) { set(link, name_of(tree_, link)); }

std::shared_ptr<void> Pins::lend(Id link) {
  return {this, [loan = loans_.insert(link)](Pins* pins) { pins->loans_.erase(loan); }};
}

void Pins::remove(Id link) {
  const auto pin = pins_.extract(link);
  if (!pin) return;
  places_.erase(places_.find(key_of(pin.mapped())));
  rows_.erase(Table::cache, make_key(CacheRow::pin, link));
}

std::set<Bytes> Pins::paths_of(Id pin, const Spelling& spelling) const {
  std::set<Bytes> paths;
  if (is_live(tree_, pin)) paths.insert(spelling.path_of(pin));
  const Place& place = pins_.at(pin);
  // A conflict copy that comes to be spelled so is not pinned by that.
  const bool is_awaited = paths.empty() && is_live(tree_, place.directory) &&
                          !spelling.find(place, spelling.plain_name(place));
  if (is_awaited || link_at(tree_, place)) {
    const Bytes directory = spelling.path_of(place.directory);
    paths.insert(directory + (directory.empty() ? "" : "/") + spelling.plain_name(place));
  }
  return paths;
}

std::vector<Id> Pins::roots() {
  std::set<Id> roots;
  for (const auto& [id, place] : std::map(pins_)) {
    const std::optional<Id> named = link_at(tree_, place);
    if (named) roots.insert(*named);
    if (is_live(tree_, id)) {
      roots.insert(id);
    } else if (const auto heir = named ? named : link_at(tree_, name_of(tree_, id))) {
      remove(id);
      add(*heir);
      roots.insert(*heir);
    } else if (!is_live(tree_, place.directory)) {
      remove(id);
    }
  }
  std::vector<Id> outermost;
  std::ranges::copy_if(roots, std::back_inserter(outermost), [&](Id link) {
    return link == kRoot || !root_of(tree_, load<Link>(tree_, link).place.directory);
  });
  return outermost;
}

bool Pins::is_root(const View& tree, Id link) const {
  if (pins_.contains(link)) return true;
  const Place place = name_of(tree, link);
  return place.directory && places_.contains(key_of(place));
}

std::optional<Id> Pins::root_of(const View& tree, Id link) const {
  for (std::size_t depth = 0; depth < kMaxDepth && is_live(tree, link); ++depth) {
    if (is_root(tree, link)) return link;
    if (link == kRoot) break;
    link = load<Link>(tree, link).place.directory;
  }
  return std::nullopt;
}

bool Pins::covers_inode(const View& tree, Id inode) const {
  return std::ranges::any_of(live_links(tree, inode, load<Inode>(tree, inode)), [&](Id link) {
    const auto is_lent = [&](Id loan) {
      return loan == link || lies_in(tree, load<Link>(tree, link).place.directory, loan);
    };
    return root_of(tree, link) || std::ranges::any_of(loans_, is_lent);
  });
}

void Pins::claim(const Portion& portion) {
  Bytes key = make_key(CacheRow::claim, portion.chunk, portion.inode, portion.at);
  if (!rows_.get(Table::cache, key)) rows_.put(Table::cache, std::move(key), {});
}

bool Pins::is_claimed(const ChunkId& chunk) {
  const Bytes prefix = make_key(CacheRow::claim, chunk);
  bool is_valid = false;
  rows_.scan(Table::cache, prefix, end_of_prefix(prefix), [&](Row row) {
    Bytes key(row.key);
    const auto inode = key_part<Id>(key, prefix.size());
    const auto at = key_part<std::uint64_t>(key, prefix.size() + Id::kBytes);
    for_each_portion(tree_, inode, at, at + 1, [&](const Portion& portion) {
      is_valid = portion.chunk == chunk && covers_inode(tree_, inode);
    });
    if (!is_valid) rows_.erase(Table::cache, std::move(key));
    return !is_valid;
  });
  return is_valid;
}

void Pins::drop_claims(const ChunkId& chunk) {
  const Bytes prefix = make_key(CacheRow::claim, chunk);
  rows_.scan(Table::cache, prefix, end_of_prefix(prefix), [&](Row row) {
    rows_.erase(Table::cache, Bytes(row.key));
    return true;
  });
}

Pins::News Pins::news_of(const Patch& own) const {
  News news{.needs_survey =
                !Membership::concerns(own) && !std::holds_alternative<Collect>(own.change)};
  const auto add_range = [&](Id inode, std::uint64_t from, std::uint64_t until) {
    if (!covers_inode(tree_, inode)) return;
    for_each_portion(tree_, inode, from, until,
                     [&](const Portion& portion) { news.portions.push_back(portion); });
  };
  const auto add_move = [&](const Move& move) {
    add_range(load<Link>(tree_, move.link).inode, 0, UINT64_MAX);
  };
  std::visit(Overloaded{// With the extent that it has cut in two.
                        [&](const Write& write) {
                          for (const auto& [from, until] : stretches_of(write))
                            add_range(write.inode, from, until + 1);
                        },
                        [&](const Append& append) {
                          const std::uint64_t size = load<Version>(tree_, append.version).size;
                          add_range(append.inode,
                                    size - std::min(size, total_length(append.extents)), size);
                        },
                        [&](const Create& create) { add_range(own.id, 0, create.size); },
                        [&](const HardLink& link) { add_range(link.inode, 0, UINT64_MAX); },
                        [&](const Rename& rename) {
                          add_move(rename.move);
                          if (rename.swap) add_move(*rename.swap);
                        },
                        [](const auto& /*other*/) {}},
             own.change);
  return news;
}

Pins::News Pins::news_of_upcoming(const Queue& queue) const {
  const View& after = queue.upcoming_tree();
  News news;
  std::set<Id> inodes;
  queue.for_each_upcoming_key([&](ByteView key) {
    const auto id = key_part<Id>(key);
    if (kind_of(key) == Kind::inode) inodes.insert(id);
    if (kind_of(key) == Kind::version) inodes.insert(inode_of(after, load<Version>(after, id)));
    if (kind_of(key) != Kind::link) return;
    inodes.insert(load<Link>(after, id).inode);
    news.needs_survey = news.needs_survey || root_of(tree_, id) || root_of(after, id);
  });

  const auto add = [&](const Portion& portion) { news.portions.push_back(portion); };
  std::map<Id, Id> edited;  // The inode of each map.
  for (const Id inode : inodes) {
    const Id map = map_of(after, inode);
    if (!map || !covers_inode(after, inode)) continue;
    news.needs_survey = true;
    if (map == map_of(tree_, inode) && covers_inode(tree_, inode)) {
      edited[map] = inode;
    } else {
      for_each_portion(after, inode, 0, UINT64_MAX, add);
    }
  }
  if (edited.empty()) return news;
  queue.for_each_upcoming_key([&](ByteView key) {
    const auto file = kind_of(key) == Kind::extent ? edited.find(key_part<Id>(key)) : edited.end();
    if (file == edited.end()) return;
    const auto end = key_part<std::uint64_t>(key, kGroupBytes);
    for_each_portion(after, file->second, end - 1, end, add);
  });
  return news;
}

}  // namespace patchfs
