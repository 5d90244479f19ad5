#include "sim/rows.h"

#include <array>
#include <map>
#include <vector>

#include "sim/violation.h"
#include "tree/state.h"

namespace patchfs::sim {
namespace {

std::string describe_key(ByteView key) {
  static constexpr std::array kKinds{
      "",          "inode", "link",  "version", "body",    "listing",  "subdirectories",
      "settings",  "entry", "name",  "extent",  "xattr",   "conflict", "grave",
      "beginning", "token", "moved", "estate",  "snapshot"};
  const auto id = key_part<Id>(key);
  return fmt::format("the {} row of {:x}.{}{}", kKinds.at(static_cast<std::size_t>(kind_of(key))),
                     id.incarnation, id.number,
                     key.size() > kGroupBytes ? '/' + hex(key.substr(kGroupBytes)) : "");
}

std::vector<std::pair<Bytes, Bytes>> rows_between(const View& tree, ByteView from, ByteView until) {
  std::vector<std::pair<Bytes, Bytes>> rows;
  tree.scan(from, until, [&](Row row) {
    rows.emplace_back(row.key, row.value);
    return true;
  });
  return rows;
}

class Walk {
 public:
  explicit Walk(const View& tree) : tree_(tree) {}

  MemoryTree run() && {
    directory(kRoot);
    for (const auto& [id, names] : names_) {
      require(load<Inode>(tree_, id).names == names, id, Kind::inode, "miscounts its names");
    }
    tree_.scan({}, {}, [&](Row row) {
      if (is_live(row) && !visible_.get(row.key)) {
        throw Violation("tree", "{} cannot be reached from the root", describe_key(row.key));
      }
      return true;
    });
    return std::move(visible_);
  }

 private:
  static bool is_live(Row row) {
    switch (kind_of(row.key)) {
      case Kind::link: return !decode_stored<Link>(row.value).died;
      case Kind::inode: return decode_stored<Inode>(row.value).names != 0;
      case Kind::entry:
      case Kind::name:
      case Kind::conflict: return true;
      default: return false;
    }
  }

  static void require(bool holds, Id id, Kind kind, std::string_view otherwise) {
    if (!holds) throw Violation("tree", "{} {}", describe_key(make_key(id, kind)), otherwise);
  }

  template <class T>
  T get(Id id) const {
    const std::optional<T> row = find<T>(tree_, id);
    require(row.has_value(), id, T::kKind, "is missing");
    return *row;
  }

  void keep(const Bytes& key) {
    const std::optional<ByteView> value = tree_.get(key);
    if (!value) throw Violation("tree", "{} is missing", describe_key(key));
    visible_.put(key, Bytes(*value));
  }

  std::vector<std::pair<Bytes, Bytes>> keep_group(Id id, Kind kind) {
    const Bytes group = make_key(id, kind);
    auto rows = rows_between(tree_, group, end_of_prefix(group));
    for (const auto& [key, value] : rows) visible_.put(key, value);
    return rows;
  }

  Inode inode(Id id) {
    auto row = get<Inode>(id);
    row.removed = {};
    save(visible_, id, row);
    keep_group(id, Kind::xattr);
    return row;
  }

  void directory(Id id) {
    require(inode(id).is_directory(), id, Kind::inode, "is no directory");
    keep(make_key(id, Kind::listing));
    std::uint32_t subdirectories = 0;
    for (const auto& [key, value] : keep_group(id, Kind::entry)) {
      subdirectories += entry(id, key, key_part<Id>(value)).is_directory() ? 1 : 0;
    }
    require(load<Subdirectories>(tree_, id).count == subdirectories, id, Kind::subdirectories,
            "is wrong");
    save(visible_, id, Subdirectories{subdirectories});
  }

  Link entry(Id parent, const Bytes& key, Id id) {
    auto link = get<Link>(id);
    require(!link.died && !link.alias, id, Kind::link, "is dead, and has an entry");
    require(link.place.directory == parent && entry_key(id, link) == key, id, Kind::link,
            "has an entry in another place");
    keep(make_key(id, Kind::link));
    if (link.tag) keep(make_key(kVolume, Kind::conflict, id));
    if (id != link.inode) keep(make_key(link.inode, Kind::name, id));
    const bool is_first = ++names_[link.inode] == 1;
    require(is_first || !link.is_directory(), id, Kind::link, "gives a directory a second name");
    if (is_first) link.is_directory() ? directory(link.inode) : file(link.inode);
    return link;
  }

  void file(Id id) {
    const Inode row = inode(id);
    const Id version_id = row.version;
    auto version = get<Version>(version_id);
    require(!version.replaced && inode_of(tree_, version) == id, version_id, Kind::version,
            "is not that of its inode");
    std::uint64_t end = 0;
    std::uint64_t filled = 0;
    for (const auto& [key, value] : keep_group(version.map, Kind::extent)) {
      const auto extent = decode_stored<Extent>(value);
      require(extent.at >= end && extent.length > 0, version.map, Kind::extent, "overlaps");
      end = extent.end();
      filled += extent.length;
    }
    require(end <= version.size && filled == version.filled && filled == row.filled, version_id,
            Kind::version, "does not match its extents");
    save(visible_, version_id, version);
    save(visible_, version.body, Body{id});
  }

  const View& tree_;
  MemoryTree visible_;
  std::map<Id, std::uint32_t> names_;
};

}  // namespace

std::optional<std::string> first_difference(const View& one, const View& other) {
  const auto ones = rows_between(one, {}, {});
  const auto others = rows_between(other, {}, {});
  const auto [here, there] = std::ranges::mismatch(ones, others);
  if (here == ones.end() && there == others.end()) return std::nullopt;
  const bool is_here = there == others.end() || (here != ones.end() && here->first < there->first);
  const Bytes& key = is_here ? here->first : there->first;
  const auto value_in = [&](const View& tree) {
    return tree.get(key) ? hex(*tree.get(key)) : "absent";
  };
  return fmt::format("{}\n  {}\n  {}", describe_key(key), value_in(one), value_in(other));
}

MemoryTree visible_rows(const View& tree) { return Walk(tree).run(); }

void check_nothing_dead(const View& tree) {
  const MemoryTree visible = visible_rows(tree);
  tree.scan({}, {}, [&](Row row) {
    const Kind kind = kind_of(row.key);
    const auto has_file = [&](std::size_t at) {
      return find<Inode>(visible, key_part<Id>(row.key, at)).has_value();
    };
    const bool is_lasting = kind == Kind::settings || kind == Kind::beginning ||
                            kind == Kind::estate || kind == Kind::snapshot ||
                            (kind == Kind::token && has_file(0)) ||
                            (kind == Kind::moved && has_file(kGroupBytes));
    if (!is_lasting && !visible.get(row.key)) {
      throw Violation("collection", "{} is never collected", describe_key(row.key));
    }
    return true;
  });
}

void check_usage(const View& tree, const Usage& usage) {
  std::map<std::uint32_t, Tally> sums;
  tree.scan({}, {}, [&](Row row) {
    const Inode inode = kind_of(row.key) == Kind::inode ? decode_stored<Inode>(row.value) : Inode{};
    if (inode.names == 0) return true;
    Tally& sum = sums[inode.uid];
    ++(inode.is_directory() ? sum.directories : sum.files);
    sum.bytes += load<Version>(tree, inode.version).filled;
    return true;
  });
  if (sums != usage.by_owner())
    throw Violation("usage", "the counts are not the sums over the tree");
}

}  // namespace patchfs::sim
