#include "node/graft.h"

#include <algorithm>

#include "tree/extents.h"
#include "volume/writer.h"

namespace patchfs {
namespace {

constexpr std::size_t kExtentsPerPatch = 256;

}  // namespace

Extents Graft::plain_content(const View& tree, const Version& version) const {
  Extents extents = content_of(tree, version);
  for (Extent& extent : extents) extent.append.reset();
  std::erase_if(
      extents, [&](const Extent& extent) { return extent.chunk && gone_.contains(*extent.chunk); });
  return extents;
}

std::optional<Link> Graft::live_link(Id id) const {
  std::optional<Link> link = find<Link>(volume_, id);
  return link && !link->died ? link : std::nullopt;
}

// Whether the former node had seen all that this file of the volume holds, and kept it nowhere.
bool Graft::is_given_up(const Inode& inode, Id but_in) const {
  if (!past_.includes(load<Version>(volume_, inode.version))) return false;
  const std::optional<Version> then = find<Version>(former_, inode.version);
  if (!then || then->replaced) return true;
  const Id holder = inode_of(former_, *then);
  return holder == but_in || load<Inode>(former_, holder).names == 0;
}

bool Graft::holds_same(Id inode, const Inode& source) const {
  const auto content = [this](const View& tree, const Inode& of) {
    const auto version = load<Version>(tree, of.version);
    return std::tuple(of.mode & S_IFMT, of.device, of.target, version.size,
                      plain_content(tree, version));
  };
  return content(volume_, load<Inode>(volume_, inode)) == content(former_, source);
}

void Graft::repeat_attributes(const Patch& patch) {
  const SetAttributes* attributes = attributes_of(patch);
  const auto* xattr = std::get_if<SetXattr>(&patch.change);
  if (attributes == nullptr && xattr == nullptr) return;
  const auto inode = load<Inode>(volume_, attributes != nullptr ? attributes->inode : xattr->inode);
  if (inode.names == 0 || inode.ctime > patch.time) return;
  queue_.issue(attributes != nullptr ? Change(*attributes) : patch.change, patch.time);
}

void Graft::repeat_deletion(Id link) {
  const std::optional<Link> there = live_link(link);
  if (!there || !past_.includes(there->stamp)) return;
  Unlink unlink{.link = link, .stamp = there->stamp};
  if (there->is_directory()) {
    if (directories_.contains(link) || !is_empty_directory(volume_, link)) return;
  } else {
    const auto inode = load<Inode>(volume_, there->inode);
    unlink.saw = saw_of(inode, load<Version>(volume_, inode.version));
    unlink.last = inode.names == 1;
    // If it has a new name in the former tree, it comes back under that.
    const auto is_pending = [&](Id name) { return pending_.contains(name); };
    const bool returns = std::ranges::any_of(
        live_links(former_, there->inode, load<Inode>(former_, there->inode)), is_pending);
    if (unlink.last && !is_given_up(inode, returns ? there->inode : Id{})) return;
  }
  issue(std::move(unlink));
  ++counts_.deletions;
}

bool Graft::bring_next() {
  if (pending_.empty()) return false;
  bring(*pending_.begin());
  return true;
}

void Graft::bring(Id link) {
  if (pending_.erase(link) == 0) return;
  moving_.insert(link);
  if (const auto former = load<Link>(former_, link); former.is_directory()) {
    directory_for(link);
  } else {
    bring_file(link, former);
  }
  moving_.erase(link);
}

// A file that has the name, and is itself to move, goes first.
Place Graft::place_for(const Link& link) {
  Place place{directory_for(link.place.directory), link.place.name};
  if (const std::optional<Id> rival = link_at(volume_, place)) bring(*rival);
  return place;
}

Id Graft::directory_for(Id former_id) {
  if (former_id == kRoot) return kRoot;
  if (const auto known = inodes_.find(former_id); known != inodes_.end()) return known->second;
  const auto link = load<Link>(former_, former_id);
  Id id = resolve_alias(volume_, former_id);
  if (!live_link(id)) {
    const Place place = place_for(link);
    id = link_at(volume_, place).value_or(Id{});
    if (!load<Link>(volume_, id).is_directory()) id = create(link, place, std::nullopt);
  }
  inodes_[former_id] = id;
  directories_.insert(id);
  follow_rename(former_id, link);
  return id;
}

// A name that others have given, to this file or to another, stands.
void Graft::follow_rename(Id id, const Link& link) {
  const std::optional<Link> there = live_link(id);
  if (!there || link.tag || past_.includes(link.stamp) || !past_.includes(there->stamp)) return;
  const Place place = place_for(link);
  const std::optional<Id> rival = link_at(volume_, place);
  if (rival && (rival == id || !moving_.contains(*rival))) return;
  issue(Rename{{id, place}});
  ++counts_.renames;
}

void Graft::bring_file(Id id, const Link& link) {
  follow_rename(id, link);
  if (!inodes_.contains(link.inode)) {
    const Id inode = find_or_make(id, link);
    inodes_[link.inode] = inode;
  }
  const Id inode = inodes_.at(link.inode);
  if (live_link(id) || past_.includes(link.stamp) || std::ranges::count(holed_, inode) > 0) return;
  const Place place = place_for(link);
  const auto is_its_name = [&](Id copy) { return load<Link>(volume_, copy).inode == inode; };
  if (!link_at(volume_, place) && std::ranges::none_of(copies_at(volume_, place), is_its_name)) {
    issue(HardLink{inode, place});
  }
}

// The file of the volume that is to stand for the former one.
Id Graft::find_or_make(Id id, const Link& link) {
  const auto source = load<Inode>(former_, link.inode);
  const auto version = load<Version>(former_, source.version);
  const bool has_holes =
      !gone_.empty() && total_length(plain_content(former_, version)) < version.filled;
  if (const auto there = load<Inode>(volume_, link.inode); there.names > 0) {
    if (past_.includes_bytes(former_, version) || holds_same(link.inode, source)) return link.inode;
    if (S_ISREG(source.mode) && S_ISREG(there.mode) && !has_holes &&
        is_given_up(there, link.inode)) {
      fill(link.inode, source);
      ++counts_.files;
      return link.inode;
    }
  }
  const Place place = live_link(id) ? live_link(id)->place : place_for(link);
  const std::optional<Id> rival = link_at(volume_, place);
  std::vector<Id> namesakes = copies_at(volume_, place);
  if (rival) namesakes.push_back(*rival);
  for (const Id namesake : namesakes) {
    if (const Id inode = load<Link>(volume_, namesake).inode; holds_same(inode, source))
      return inode;
  }
  const bool is_copy = rival || link.tag || has_holes;
  const Id made = create(link, place, is_copy ? std::optional(version.writer) : std::nullopt);
  fill(made, source);
  if (has_holes) holed_.push_back(made);
  ++counts_.files;
  counts_.copies += is_copy ? 1 : 0;
  return made;
}

Id Graft::create(const Link& link, const Place& place, std::optional<Tag> copy) {
  const auto source = load<Inode>(former_, link.inode);
  const Id id =
      issue(Create{place, source.mode, source.uid, source.gid, source.device, source.target, copy});
  scan_group(former_, link.inode, Kind::xattr, [&](Row row) {
    auto xattr = decode_stored<Xattr>(row.value);
    issue(SetXattr{id, std::move(xattr.name), std::move(xattr.value)});
    return true;
  });
  return id;
}

// In one turn of the node, so that one commit holds all of it.
void Graft::fill(Id inode, const Inode& source) {
  const auto version = load<Version>(former_, source.version);
  const Extents extents = plain_content(former_, version);
  const auto there = load<Inode>(volume_, inode);
  Saw saw = saw_of(there, load<Version>(volume_, there.version));
  std::span<const Extent> rest = extents;
  for (std::uint64_t done = 0; S_ISREG(source.mode);) {
    const auto part = rest.first(std::min(rest.size(), kExtentsPerPatch));
    rest = rest.subspan(part.size());
    const std::uint64_t end = rest.empty() ? version.size : part.back().end();
    std::vector<ChunkId> chunks;
    for (const Extent& extent : part) {
      if (extent.chunk) chunks.push_back(*extent.chunk);
    }
    saw = {queue_.issue(Write{inode, saw, done, end - done, {part.begin(), part.end()}, end},
                        clock_.wall(), std::move(chunks))};
    done = end;
    if (rest.empty()) break;
  }
  issue(SetAttributes{.inode = inode, .atime = source.atime, .mtime = source.mtime});
}

}  // namespace patchfs
