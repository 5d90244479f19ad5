#include "tree/bodies.h"

#include <algorithm>

#include "crypto/hash.h"
#include "crypto/volume_key.h"
#include "tree/extents.h"
#include "tree/graves.h"

namespace patchfs {
namespace {

void widen(std::optional<Saw>& cover, const Saw& saw) {
  if (!cover) cover.emplace();
  for (const Mark mark : saw.appends) advance(cover->appends, mark);
}

// The same in most orders of the queue, so that a patch that names a copy usually finds it.
Id copy_id(Id version, std::uint32_t copies) {
  const Bytes source = make_key(version, copies);
  return {checksum(source, 1) | 1, checksum(source, 2)};
}

// Stands in for a version that has been collected: empty, and in no body.
Version lost_version() { return {.replaced = Replaced{}}; }

// This spares a write at the end of a file the search for what it replaces.
std::vector<Stretch> within(std::vector<Stretch> stretches, std::uint64_t size) {
  for (Stretch& stretch : stretches) stretch.until = std::min(stretch.until, size);
  return stretches;
}

Extents truncated(Extents extents, std::uint64_t size) {
  std::erase_if(extents, [&](const Extent& extent) { return extent.at >= size; });
  if (!extents.empty()) extents.back() = clipped(extents.back(), 0, size);
  return extents;
}

}  // namespace

Version Bodies::new_version() const {
  return {.body = patch_.id,
          .map = patch_.id,
          .stamp = patch_.stamp,
          .writer = {patch_.stamp.node, patch_.time}};
}

void Bodies::create(const Create& create) {
  Version version = new_version();
  version.size = version.base_size = create.size;
  version.filled = total_length(create.extents);
  add_extents(tree_, version.map, create.extents);
  save(tree_, patch_.id, version);
}

void Bodies::cover(const Saw& saw, bool by_user) {
  update<Version>(tree_, saw.version, [&](Version& version) {
    widen(version.covered, saw);
    if (by_user) widen(version.covered_by_user, saw);
  });
}

void Bodies::write(const Write& write) {
  cover(write.saw, true);
  Version seen = find<Version>(tree_, write.saw.version).value_or(lost_version());
  const bool in_place = !seen.replaced && seen.is_within(seen.covered);
  Version next = new_version();
  next.size = next.base_size = write.size;
  Replaced undo{.by = patch_.id, .at = patch_.stamp};

  // A write that keeps nothing starts a new map, so it costs the same however large the file was.
  const bool keeps_bytes =
      write.scattered || write.offset > 0 || write.length < std::min(seen.size, write.size);
  if (in_place && keeps_bytes && seen.appends == write.saw.appends) {
    next.map = seen.map;
    undo.written = stretches_of(write);
    undo.extents = remove_extents(tree_, next.map, within(undo.written, seen.size));
    std::ranges::move(remove_extents(tree_, next.map, write.size, seen.size),
                      std::back_inserter(undo.extents));
    next.filled = seen.filled - total_length(undo.extents);
  } else {
    if (keeps_bytes) {
      const Extents kept = truncated(content_as_seen(tree_, seen, write.saw.appends), write.size);
      add_extents(tree_, next.map, kept);
      const Extents over = remove_extents(tree_, next.map, stretches_of(write));
      next.filled = total_length(kept) - total_length(over);
    }
    undo.keeps_map = true;
  }
  add_extents(tree_, next.map, write.extents);
  next.filled += total_length(write.extents);

  if (in_place) {
    next.body = seen.body;
    seen.replaced = std::move(undo);
    save(tree_, write.saw.version, seen);
    dig_grave(tree_, patch_.stamp, write.saw.version);
  }
  save(tree_, patch_.id, next);
  const Id inode =
      in_place ? inode_of(tree_, next) : fork(patch_.id, write.inode, seen, Fork::displace);
  finish(inode, patch_.id, next.filled, write.mtime.value_or(patch_.time), Names::Arrival::made);
}

void Bodies::append(const Append& append) {
  const Version seen = find<Version>(tree_, append.version).value_or(lost_version());
  Version version = seen;
  if (seen.replaced) {
    version.replaced.reset();
    version.body = patch_.id;
  }
  if (!seen.has_map()) {
    version.map = patch_.id;
    add_extents(tree_, version.map, content_of(tree_, seen));
  }
  const Mark mark{patch_.stamp.node, patch_.id.number};
  for (Extent extent : append.extents) {
    // Sites that each stayed within the limit may pass it together.
    if (extent.length > kMaxFileBytes - version.size) break;
    extent.at = std::exchange(version.size, version.size + extent.length);
    extent.append = mark;
    version.filled += extent.length;
    add_extents(tree_, version.map, {&extent, 1});
  }
  advance(version.appends, mark);
  version.writer = {patch_.stamp.node, patch_.time};
  save(tree_, append.version, version);
  const Id inode = seen.replaced ? fork(append.version, append.inode, seen, Fork::beside)
                                 : inode_of(tree_, version);
  finish(inode, append.version, version.filled,
         append.extents.empty() ? std::nullopt : std::optional(patch_.time),
         Names::Arrival::polite);
}

// Finds an inode for the patch's new body, which is at `version`.
Id Bodies::fork(Id version, Id named, const Version& seen, Fork manner) {
  const auto inode = load<Inode>(tree_, named);
  if (!inode.version) return copy_beside(inode_of(tree_, seen), version);
  if (manner == Fork::beside && inode.names > 0) return copy_beside(named, version);
  const Id copy = copy_beside(named, inode.version);
  if (inode.names > 0) names_.revive_file(copy, Names::Arrival::made);
  save(tree_, patch_.id, Body{named});
  // If the file is itself a copy, it must not go on bearing the name of the site that it displaced.
  for (const Id name :
       inode.names > 0 ? live_links(tree_, named, inode) : std::vector{inode.removed}) {
    names_.retag(name);
  }
  return named;
}

// Gives the body at `version` an inode and a link of its own, still dead.
Id Bodies::copy_beside(Id inode, Id version) {
  auto content = load<Version>(tree_, version);
  const Id id = copy_id(version, ++content.copies);
  save(tree_, version, content);
  save(tree_, content.body, Body{id});

  auto copy = load<Inode>(tree_, inode);
  if (!copy.version)
    copy = {.mode = S_IFREG | S_IRUSR | S_IWUSR, .creator = {patch_.stamp.node, patch_.id.number}};
  std::optional<Link> beside = copy.names == 0 ? find<Link>(tree_, copy.removed) : std::nullopt;
  for (const Id name : live_links(tree_, inode, copy)) {
    if (auto link = find<Link>(tree_, name); link && (!beside || link->stamp > beside->stamp)) {
      beside = std::move(link);
    }
  }
  copy.version = version;
  copy.filled = content.filled;
  copy.names = 0;
  copy.spare = true;
  copy.removed = id;
  save(tree_, id, copy);

  std::vector<std::pair<Bytes, Bytes>> xattrs;
  scan_group(tree_, inode, Kind::xattr, [&](Row row) {
    xattrs.emplace_back(make_key(id, Kind::xattr, row.key.substr(kGroupBytes)), row.value);
    return true;
  });
  for (auto& [key, value] : xattrs) tree_.put(std::move(key), std::move(value));

  const Place place = beside ? beside->place : Place{kRoot, Bytes(kSealedHeaderBytes, '\0')};
  names_.park(id, {.inode = id, .type = copy.mode & S_IFMT, .place = place, .tag = content.writer});
  return id;
}

void Bodies::finish(Id inode, Id version, std::uint64_t filled, std::optional<Time> mtime,
                    Names::Arrival arrival) {
  bool has_name = true;
  update<Inode>(tree_, inode, [&](Inode& file) {
    file.version = version;
    file.filled = filled;
    if (mtime) {
      file.mtime = *mtime;
      file.ctime = patch_.time;
    }
    has_name = file.names > 0;
  });
  if (!has_name) names_.revive_file(inode, arrival);
}

}  // namespace patchfs
