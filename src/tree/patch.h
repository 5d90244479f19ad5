// A patch: one operation as it was issued, and what its author had seen. Patches name things by
// id, never by path. schema/patch.proto explains the fields.
#pragma once

#include <absl/functional/function_ref.h>

#include <cstdint>
#include <optional>
#include <span>
#include <variant>
#include <vector>

#include "core/clock.h"
#include "core/ids.h"
#include "core/message.h"
#include "crypto/identity.h"

namespace patchfs {

constexpr Id kRoot{0, 1};
constexpr std::uint64_t kMaxFileBytes = INT64_MAX;
constexpr std::size_t kMaxPatchBytes = 2 * kMiB;

struct Mark {
  NodeId node{};
  std::uint64_t number = 0;
  PATCHFS_FIELDS(Mark, node, number);
};

// At most one mark a node, in order of node.
using Marks = std::vector<Mark>;
void advance(Marks& marks, Mark to);
bool includes(const Marks& marks, Mark mark);

struct Extent {
  std::uint64_t at = 0;
  std::uint32_t length = 0;
  std::uint32_t skip = 0;
  std::optional<ChunkId> chunk;
  Bytes tiny;
  std::optional<Mark> append;
  PATCHFS_FIELDS(Extent, at, length, skip, chunk, tiny, append);

  [[nodiscard]] std::uint64_t end() const { return at + length; }
};
using Extents = std::vector<Extent>;  // In order, without overlaps.

struct Stretch {
  std::uint64_t from = 0;
  std::uint64_t until = 0;
  PATCHFS_FIELDS(Stretch, from, until);
};

struct Saw {
  Id version;
  Marks appends;
  PATCHFS_FIELDS(Saw, version, appends);
};

struct Place {
  Id directory;
  Bytes name;
  PATCHFS_FIELDS(Place, directory, name);
};

struct Tag {
  NodeId node{};
  Time time;
  PATCHFS_FIELDS(Tag, node, time);

  [[nodiscard]] std::int64_t second() const;  // As a copy's name gives it: from 1970 to 9999.
};

struct Create {
  std::optional<Place> place;  // Empty for the root.
  std::uint32_t mode = 0;
  std::uint32_t uid = 0;
  std::uint32_t gid = 0;
  std::uint64_t device = 0;
  Bytes target;
  std::optional<Tag> copy;
  Extents extents;
  std::uint64_t size = 0;
  std::optional<Time> atime;
  std::optional<Time> mtime;
  PATCHFS_FIELDS(Create, place, mode, uid, gid, device, target, copy, extents, size, atime, mtime);
};

struct SetAttributes {
  Id inode;
  std::optional<std::uint32_t> permissions;
  std::optional<std::uint32_t> uid;
  std::optional<std::uint32_t> gid;
  std::optional<Time> atime;
  std::optional<Time> mtime;
  PATCHFS_FIELDS(SetAttributes, inode, permissions, uid, gid, atime, mtime);
};

struct Write {
  Id inode;
  Saw saw;
  std::uint64_t offset = 0;
  std::uint64_t length = 0;
  Extents extents;
  std::uint64_t size = 0;
  bool scattered = false;
  std::optional<SetAttributes> then;
  std::optional<Time> mtime;
  PATCHFS_FIELDS(Write, inode, saw, offset, length, extents, size, scattered, then, mtime);
};

struct Append {
  Id inode;
  Id version;
  Extents extents;
  PATCHFS_FIELDS(Append, inode, version, extents);
};

struct Unlink {
  Id link;
  Stamp stamp;
  std::optional<Saw> saw;
  bool last = false;
  std::optional<Place> home;
  PATCHFS_FIELDS(Unlink, link, stamp, saw, last, home);
};

struct Move {
  Id link;
  Place to;
  PATCHFS_FIELDS(Move, link, to);
};

struct Rename {
  Move move;
  std::optional<Unlink> target;
  std::optional<Move> swap;
  PATCHFS_FIELDS(Rename, move, target, swap);
};

struct HardLink {
  Id inode;
  Place place;
  PATCHFS_FIELDS(HardLink, inode, place);
};

struct SetXattr {
  Id inode;
  Bytes name;
  std::optional<Bytes> value;
  PATCHFS_FIELDS(SetXattr, inode, name, value);
};

struct Tidy {
  Append winner;
  Unlink copy;
  PATCHFS_FIELDS(Tidy, winner, copy);
};

struct Collect {
  Stamp after;
  Stamp through;
  PATCHFS_FIELDS(Collect, after, through);
};

enum class Role : std::uint32_t { server, keyless, cache };

struct Member {
  PublicKey signing_key{};
  PublicKey transport_key{};
  std::string name;
  std::string site;
  std::string address;  // Empty if it only dials out.
  bool keyless = false;
  std::optional<Signature> warrant;
  bool cache = false;
  std::optional<NodeId> succeeds;
  PATCHFS_FIELDS(Member, signing_key, transport_key, name, site, address, keyless, warrant, cache,
                 succeeds);

  [[nodiscard]] NodeId id() const { return node_id_of(signing_key); }
  [[nodiscard]] Role role() const {
    return cache ? Role::cache : keyless ? Role::keyless : Role::server;
  }
};

struct Remove {
  NodeId node{};
  bool notice = false;
  bool lapsed = false;
  NodeId heir{};
  PATCHFS_FIELDS(Remove, node, notice, lapsed, heir);
};

struct Acknowledge {
  std::uint64_t removed = 0;
  PATCHFS_FIELDS(Acknowledge, removed);
};

struct Recovery {
  PublicKey signing_key{};
  PublicKey transport_key{};
  PATCHFS_FIELDS(Recovery, signing_key, transport_key);
};

struct Settings {
  std::optional<std::uint64_t> history_seconds;
  std::vector<Recovery> recoveries;
  std::optional<std::uint64_t> max_absence_seconds;
  std::optional<std::uint64_t> quota_bytes;
  PATCHFS_FIELDS(Settings, history_seconds, recoveries, max_absence_seconds, quota_bytes);

  [[nodiscard]] std::chrono::seconds history() const;  // With its default, and at most 100 years.
};

struct Snapshot {
  Bytes name;
  std::optional<Stamp> deletes;
  PATCHFS_FIELDS(Snapshot, name, deletes);
};

struct Gap {
  Id map;
  Stamp kept;
  Stamp through;
  PATCHFS_FIELDS(Gap, map, kept, through);
};

struct Forget {
  Stamp through;
  Stamp thin_after;
  Stamp thin_through;
  std::vector<Gap> gaps;
  PATCHFS_FIELDS(Forget, through, thin_after, thin_through, gaps);
};

enum class TokenMove : std::uint32_t { ask, give, take, give_created };

struct MoveToken {
  TokenMove move{};
  Id inode;
  NodeId to{};
  std::uint64_t through = 0;
  PATCHFS_FIELDS(MoveToken, move, inode, to, through);
};

using Change =
    std::variant<Create, Write, Append, Unlink, Rename, HardLink, SetAttributes, SetXattr, Tidy,
                 Collect, Member, Settings, Remove, Acknowledge, Snapshot, Forget, MoveToken>;

struct Patch {
  Id id;
  Stamp stamp;
  Time time;
  Marks needs;
  std::vector<ChunkId> chunks;
  Change change;
  std::optional<Stamp> follows;
  PATCHFS_FIELDS(Patch, id, stamp, time, needs, chunks, change, follows);
};

// Whether `apply` may be given it. Every patch from a peer is checked.
bool is_well_formed(const Patch& patch);

// The name of a site or a node: 1 to 63 bytes, with no slash and no control character.
bool is_valid_label(std::string_view label);
bool is_valid(const Member& member);
bool is_valid_mode(std::uint32_t mode);
bool is_sealed_name(ByteView name);

// The bytes that it writes.
std::span<const Extent> extents_of(const Patch& patch);

// The parts of the file that it replaces, in order.
std::vector<Stretch> stretches_of(const Write& write);
// Null if it sets none.
const SetAttributes* attributes_of(const Patch& patch);

}  // namespace patchfs
