#include "tree/state.h"

#include <algorithm>

#include "crypto/hash.h"
#include "crypto/volume_key.h"

namespace patchfs {
namespace {

// A slot is 61 bits of the name's hash. A copy's is this flag, 25 of those bits, 16 of the
// second in its tag, and 20 of a hash of its id.
constexpr std::uint64_t kCopyFlag = std::uint64_t{1} << 61;
constexpr std::uint64_t kSlotsPerSecond = std::uint64_t{1} << 20;
constexpr std::uint64_t kSlotsPerName = kSlotsPerSecond << 16;

// The nonce of a sealed name is a keyed hash of the name.
ByteView name_hash(ByteView sealed_name) {
  static constexpr Fixed<kSealedHeaderBytes> kAbsent{};  // A link that is absent reads as nameless.
  return (sealed_name.empty() ? view(kAbsent) : sealed_name).substr(1, kSealedHeaderBytes - 1);
}

std::uint64_t name_slot(const Place& place) {
  return key_part<std::uint64_t>(name_hash(place.name)) >> 3;
}

std::uint64_t first_copy_slot(const Place& place, std::int64_t second) {
  return kCopyFlag + name_slot(place) / kSlotsPerName * kSlotsPerName +
         static_cast<std::uint64_t>(second) * kSlotsPerSecond % kSlotsPerName;
}

std::vector<Id> entries_between(const View& tree, Id directory, std::uint64_t from_slot,
                                std::uint64_t until_slot) {
  std::vector<Id> links;
  tree.scan(make_key(directory, Kind::entry, from_slot),
            make_key(directory, Kind::entry, until_slot), [&](Row row) {
              links.push_back(key_part<Id>(row.value));
              return true;
            });
  return links;
}

}  // namespace

bool Version::is_within(const std::optional<Saw>& cover) const {
  return cover &&
         std::ranges::all_of(appends, [&](Mark mark) { return includes(cover->appends, mark); });
}

void scan_group(const View& tree, Id id, Kind kind, absl::FunctionRef<bool(Row)> visit) {
  const Bytes group = make_key(id, kind);
  tree.scan(group, end_of_prefix(group), visit);
}

Bytes entry_key(const Place& place) {
  return make_key(place.directory, Kind::entry, name_slot(place),
                  name_hash(place.name).substr(sizeof(std::uint64_t)));
}

Bytes entry_key(Id id, const Link& link) {
  if (!link.tag) return entry_key(link.place);
  const std::uint64_t slot =
      first_copy_slot(link.place, link.tag->second()) + checksum(make_key(id)) % kSlotsPerSecond;
  return make_key(link.place.directory, Kind::entry, slot, id);
}

Bytes xattr_key(Id inode, ByteView sealed_name) {
  return make_key(inode, Kind::xattr, name_hash(sealed_name));
}

Bytes snapshot_prefix(ByteView sealed_name) {
  return make_key(kVolume, Kind::snapshot, name_hash(sealed_name));
}

std::optional<std::pair<Bytes, Bytes>> next_in_group(const View& tree, Id id, Kind kind,
                                                     ByteView after) {
  const Bytes group = make_key(id, kind);
  std::optional<std::pair<Bytes, Bytes>> next;
  tree.scan(after.starts_with(group) ? end_of_prefix(after) : group, end_of_prefix(group),
            [&](Row row) {
              next.emplace(row.key, row.value);
              return false;
            });
  return next;
}

bool is_live(const View& tree, Id link) {
  const std::optional<Link> row = find<Link>(tree, link);
  return link == kRoot || (row && !row->died);
}

std::optional<Id> link_at(const View& tree, const Place& place) {
  const std::optional<ByteView> value = tree.get(entry_key(place));
  if (!value) return std::nullopt;
  return key_part<Id>(*value);
}

std::vector<Id> copies_at(const View& tree, const Place& place,
                          std::optional<std::int64_t> second) {
  const std::uint64_t first = first_copy_slot(place, second.value_or(0));
  std::vector<Id> copies = entries_between(tree, place.directory, first,
                                           first + (second ? kSlotsPerSecond : kSlotsPerName));
  std::erase_if(copies, [&](Id copy) { return load<Link>(tree, copy).place != place; });
  return copies;
}

std::vector<Id> copies_in(const View& tree, Id directory) {
  return entries_between(tree, directory, kCopyFlag, UINT64_MAX);
}

bool is_empty_directory(const View& tree, Id directory) {
  bool empty = true;
  scan_group(tree, directory, Kind::entry, [&](Row /*entry*/) { return empty = false; });
  return empty;
}

Id resolve_alias(const View& tree, Id id) {
  for (std::size_t step = 0; id != kRoot && step < kMaxDepth; ++step) {
    const Id alias = load<Link>(tree, id).alias;
    if (!alias) break;
    id = alias;
  }
  return id;
}

bool lies_in(const View& tree, Id directory, Id top) {
  for (std::size_t step = 0; step < kMaxDepth; ++step) {
    if (directory == top) return true;
    const std::optional<Link> link = find<Link>(tree, directory);
    if (!link) return false;
    directory = link->alias ? link->alias : link->place.directory;
  }
  return true;
}

std::vector<Id> live_links(const View& tree, Id id, const Inode& inode) {
  std::vector<Id> links;
  if (inode.names == 0) return links;
  if (const auto own = find<Link>(tree, id); own && !own->died) links.push_back(id);
  if (links.size() == inode.names) return links;
  scan_group(tree, id, Kind::name, [&](Row row) {
    links.push_back(key_part<Id>(row.key, kGroupBytes));
    return true;
  });
  return links;
}

Id inode_of(const View& tree, const Version& version) {
  return find<Body>(tree, version.body).value_or(Body{version.body}).inode;
}

Tag last_writer(const View& tree, const Link& link) {
  if (!link.is_directory())
    return load<Version>(tree, load<Inode>(tree, link.inode).version).writer;
  return {link.stamp.node, {static_cast<std::int64_t>(link.stamp.time_ns / std::nano::den), 0}};
}

Settings settings_of(const View& tree) {
  return decode_stored<Settings>(tree.get(make_key(kVolume, Kind::settings)).value_or(""));
}

bool is_well_formed(Row row) {
  if (row.key.size() < kGroupBytes) return false;
  const std::size_t suffix = row.key.size() - kGroupBytes;
  switch (kind_of(row.key)) {
    case Kind::inode: return suffix == 0 && decode<Inode>(row.value);
    case Kind::link:
      return suffix == 0 && is_sealed_name(decode<Link>(row.value).value_or(Link{}).place.name);
    case Kind::version: return suffix == 0 && decode<Version>(row.value);
    case Kind::body: return suffix == 0 && decode<Body>(row.value);
    case Kind::listing: return suffix == 0 && decode<Listing>(row.value);
    case Kind::subdirectories: return suffix == 0 && decode<Subdirectories>(row.value);
    case Kind::settings: return suffix == 0 && decode<Settings>(row.value);
    case Kind::entry:
      return suffix == sizeof(std::uint64_t) + Id::kBytes && row.value.size() == Id::kBytes;
    case Kind::name:
    case Kind::moved:
    case Kind::conflict: return suffix == Id::kBytes;
    case Kind::extent: return suffix == sizeof(std::uint64_t) && decode<Extent>(row.value);
    case Kind::xattr: return suffix == kSealedHeaderBytes - 1 && decode<Xattr>(row.value);
    case Kind::grave: return suffix == Stamp::kBytes + Id::kBytes;
    case Kind::beginning: return suffix == 2 * sizeof(NodeId) && decode<Beginning>(row.value);
    case Kind::token: return suffix == 0 && decode<LockToken>(row.value);
    case Kind::estate: return suffix == sizeof(NodeId) && decode<Estate>(row.value);
    case Kind::snapshot:
      return suffix == kSealedHeaderBytes - 1 + Stamp::kBytes && is_sealed_name(row.value);
  }
  return false;
}

void for_each_chunk(Row row, absl::FunctionRef<void(const ChunkId&)> visit) {
  Extents extents;
  if (kind_of(row.key) == Kind::extent) {
    extents.push_back(decode_stored<Extent>(row.value));
  } else if (kind_of(row.key) == Kind::version) {
    extents = decode_stored<Version>(row.value).replaced.value_or(Replaced{}).extents;
  }
  for (const Extent& extent : extents) {
    if (extent.chunk) visit(*extent.chunk);
  }
}

}  // namespace patchfs
