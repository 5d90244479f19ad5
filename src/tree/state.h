// The rows that make up a tree. schema/tree.proto explains the fields.
#pragma once

#include <sys/stat.h>

#include <cstdint>
#include <optional>
#include <vector>

#include "tree/patch.h"
#include "tree/view.h"

namespace patchfs {

// A key is an id, a kind, and for some kinds a suffix of fixed length. Keys that differ only in
// their suffix form a group.
enum class Kind : std::uint8_t {
  inode = 1,
  link,
  version,
  body,
  listing,
  subdirectories,
  settings,
  entry,      // Of a directory; then a slot and 16 bytes. See entry_key.
  name,       // Of an inode; then the id of a live link, unless that is the inode's own.
  extent,     // Of an extent map; then the offset at which the extent ends.
  xattr,      // Of an inode; then a digest of the name.
  conflict,   // Of kVolume; then the id of a live link that has a tag.
  grave,      // Of kVolume; then a stamp, and the link or version that died at it.
  beginning,  // Of kVolume; then a node, and an incarnation of it that has issued patches.
  token,      // Of an inode.
  moved,      // Of kVolume; then an inode that has a token's row.
  estate,     // Of kVolume; then a node.
  snapshot,   // Of kVolume; then a digest of the name, and the stamp. The value is the sealed name.
};
constexpr std::size_t kGroupBytes = Id::kBytes + 1;
constexpr Id kVolume{0, 2};

// No walk from link to link is longer, so that `apply` ends whatever it is given.
constexpr std::size_t kMaxDepth = 1 << 16;

struct Inode {
  static constexpr Kind kKind = Kind::inode;
  std::uint32_t mode = 0;
  std::uint32_t uid = 0;
  std::uint32_t gid = 0;
  std::uint64_t device = 0;
  Bytes target;
  Time atime;
  Time mtime;
  Time ctime;
  Id version;
  std::uint32_t names = 0;
  bool spare = false;
  Id removed;
  std::uint64_t filled = 0;
  Mark creator;
  PATCHFS_FIELDS(Inode, mode, uid, gid, device, target, atime, mtime, ctime, version, names, spare,
                 removed, filled, creator);

  [[nodiscard]] bool is_directory() const { return S_ISDIR(mode); }
};

struct Link {
  static constexpr Kind kKind = Kind::link;
  Id inode;
  std::uint32_t type = 0;
  Place place;
  std::optional<Tag> tag;
  Stamp stamp;
  std::optional<Stamp> died;
  bool yields = false;
  Id alias;
  PATCHFS_FIELDS(Link, inode, type, place, tag, stamp, died, yields, alias);

  [[nodiscard]] bool is_directory() const { return S_ISDIR(type); }
};

struct Replaced {
  Id by;
  Stamp at;
  std::vector<Stretch> written;
  Extents extents;
  bool keeps_map = false;
  PATCHFS_FIELDS(Replaced, by, at, written, extents, keeps_map);
};

struct Version {
  static constexpr Kind kKind = Kind::version;
  Id body;
  Id map;
  Stamp stamp;
  Tag writer;
  std::uint64_t size = 0;
  std::uint64_t base_size = 0;
  std::uint64_t filled = 0;
  Marks appends;
  std::optional<Saw> covered;
  std::optional<Saw> covered_by_user;
  std::uint32_t copies = 0;
  std::optional<Replaced> replaced;
  PATCHFS_FIELDS(Version, body, map, stamp, writer, size, base_size, filled, appends, covered,
                 covered_by_user, copies, replaced);

  [[nodiscard]] bool has_map() const { return !replaced || replaced->keeps_map; }
  // Whether `cover` takes in this version and all its appends.
  [[nodiscard]] bool is_within(const std::optional<Saw>& cover) const;
};

struct Body {
  static constexpr Kind kKind = Kind::body;
  Id inode;
  PATCHFS_FIELDS(Body, inode);
};

// Written without being read, so that the patches of one directory do not depend on each other.
struct Listing {
  static constexpr Kind kKind = Kind::listing;
  Time mtime;
  Time ctime;
  PATCHFS_FIELDS(Listing, mtime, ctime);
};

struct Subdirectories {
  static constexpr Kind kKind = Kind::subdirectories;
  std::uint32_t count = 0;
  PATCHFS_FIELDS(Subdirectories, count);
};

struct Beginning {
  std::uint64_t number = 0;
  Stamp follows;
  PATCHFS_FIELDS(Beginning, number, follows);
};

struct LockToken {
  static constexpr Kind kKind = Kind::token;

  std::optional<NodeId> holder;
  std::vector<NodeId> waiters;
  PATCHFS_FIELDS(LockToken, holder, waiters);
};

struct Estate {
  std::vector<Mark> gifts;
  std::optional<NodeId> heir;
  PATCHFS_FIELDS(Estate, gifts, heir);
};

struct Xattr {
  Bytes name;
  Bytes value;
  PATCHFS_FIELDS(Xattr, name, value);
};

template <class T>
std::optional<T> find(const View& tree, Id id) {
  const std::optional<ByteView> value = tree.get(make_key(id, T::kKind));
  if (!value) return std::nullopt;
  // The calls on one file read the same row again and again, and comparing is far quicker.
  thread_local std::optional<std::pair<Bytes, T>> last;
  if (!last || last->first != *value) last = {Bytes(*value), decode_stored<T>(*value)};
  return last->second;
}

// A row that is absent reads as empty.
template <class T>
T load(const View& tree, Id id) {
  return find<T>(tree, id).value_or(T{});
}

template <class T>
void save(Transaction& tree, Id id, const T& row) {
  tree.put(make_key(id, T::kKind), encode(row));
}

template <class T, class Edit>
void update(Transaction& tree, Id id, Edit edit) {
  if (std::optional<T> row = find<T>(tree, id)) {
    edit(*row);
    save(tree, id, *row);
  }
}

inline Kind kind_of(ByteView key) { return key_part<Kind>(key, Id::kBytes); }

void scan_group(const View& tree, Id id, Kind kind, absl::FunctionRef<bool(Row)> visit);

// An entry's value is the id of its link. Entries sort by slot, a hash below 2^62 that serves as
// the offset in a listing. Copies come last, and those of one name lie together.
Bytes entry_key(const Place& place);
Bytes entry_key(Id id, const Link& link);
Bytes xattr_key(Id inode, ByteView sealed_name);
Bytes snapshot_prefix(ByteView sealed_name);

// The first row of a group that comes after the key `after`, if that is in the group.
std::optional<std::pair<Bytes, Bytes>> next_in_group(const View& tree, Id id, Kind kind,
                                                     ByteView after);

// The link that has this name and no tag.
std::optional<Id> link_at(const View& tree, const Place& place);
// The links that have this name and a tag. Given a second, it leaves out nearly all of other ones.
std::vector<Id> copies_at(const View& tree, const Place& place,
                          std::optional<std::int64_t> second = {});
std::vector<Id> copies_in(const View& tree, Id directory);
bool is_empty_directory(const View& tree, Id directory);

bool is_live(const View& tree, Id link);
// The directory that `id` has merged into, or else `id`.
Id resolve_alias(const View& tree, Id id);
// Whether `directory` is `top` or lies below it.
bool lies_in(const View& tree, Id directory, Id top);

std::vector<Id> live_links(const View& tree, Id id, const Inode& inode);
// The inode that holds the body which is at `version`, or last was.
Id inode_of(const View& tree, const Version& version);

// Who last wrote a file, or last made or renamed a directory.
Tag last_writer(const View& tree, const Link& link);

Settings settings_of(const View& tree);

// Whether the key has a known kind and its length, and the value decodes.
bool is_well_formed(Row row);

// Visits the chunks that a row refers to.
void for_each_chunk(Row row, absl::FunctionRef<void(const ChunkId&)> visit);

}  // namespace patchfs
