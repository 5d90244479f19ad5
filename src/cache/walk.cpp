#include "cache/walk.h"

#include "tree/extents.h"

namespace patchfs {
namespace {

constexpr std::size_t kExtentsPerStep = 8;

Version version_of(const View& tree, Id inode) {
  return load<Version>(tree, load<Inode>(tree, inode).version);
}

}  // namespace

void for_each_portion(const View& tree, Id inode, std::uint64_t from, std::uint64_t until,
                      VisitPortion visit) {
  const Version version = version_of(tree, inode);
  until = std::min(until, version.size);
  if (from >= until) return;
  // `visit` may write rows, which a scan does not allow.
  std::vector<Portion> portions;
  scan_extents(tree, version.map, from, until, [&](const Extent& extent) {
    if (extent.chunk) portions.push_back(portion_of(inode, extent));
    return true;
  });
  for (const Portion& portion : portions) visit(portion);
}

void Walk::add_entries(Id directory, Depth depth, ByteView after_entry) {
  listings_.push_back(
      {directory, depth,
       after_entry.empty() ? make_key(directory, Kind::entry) : just_after(after_entry)});
}

void Walk::enter(const View& tree, Id id, Depth depth) {
  const auto link = load<Link>(tree, id);
  if (id == kRoot || link.is_directory()) {
    if (depth == Depth::all) add_entries(id, depth);
  } else if (S_ISREG(link.type) && !link.died) {
    file_ = link.inode;
    offset_ = 0;
  }
}

void Walk::read_on(const View& tree, Id inode, VisitPortion visit) {
  const Version version = version_of(tree, inode);
  Extents extents;
  if (version.size <= max_file_bytes_ && offset_ < version.size) {
    scan_extents(tree, version.map, offset_, version.size, [&](const Extent& extent) {
      extents.push_back(extent);
      return extents.size() < kExtentsPerStep;
    });
  }
  if (extents.size() < kExtentsPerStep) file_.reset();
  for (const Extent& extent : extents) {
    offset_ = extent.end();
    if (extent.chunk) visit(portion_of(inode, extent));
  }
}

void Walk::step(const View& tree, VisitPortion visit, absl::FunctionRef<bool(Id)> skips) {
  if (file_) return read_on(tree, *file_, visit);
  std::optional<Id> next;
  Depth depth = Depth::all;
  if (!listings_.empty()) {
    Entries& entries = listings_.back();
    depth = entries.depth;
    tree.scan(Bytes(entries.from), end_of_prefix(make_key(entries.directory, Kind::entry)),
              [&](Row row) {
                entries.from = just_after(row.key);
                next = key_part<Id>(row.value);
                return false;
              });
    if (!next) listings_.pop_back();
  } else if (!links_.empty()) {
    next = links_.back();
    links_.pop_back();
  }
  if (next && !skips(*next)) enter(tree, *next, depth);
}

}  // namespace patchfs
