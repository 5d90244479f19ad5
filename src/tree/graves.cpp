#include "tree/graves.h"

namespace patchfs {
namespace {

void erase_group(Transaction& tree, Id id, Kind kind) {
  std::vector<Bytes> keys;
  scan_group(tree, id, kind, [&](Row row) {
    keys.emplace_back(row.key);
    return true;
  });
  for (Bytes& key : keys) tree.erase(std::move(key));
}

void erase_inode(Transaction& tree, Id id, const Inode& inode) {
  tree.erase(make_key(id, Kind::inode));
  erase_group(tree, id, Kind::xattr);
  if (inode.is_directory()) {
    tree.erase(make_key(id, Kind::listing));
    tree.erase(make_key(id, Kind::subdirectories));
    return;
  }
  const auto version = load<Version>(tree, inode.version);
  tree.erase(make_key(inode.version, Kind::version));
  if (version.body != id) tree.erase(make_key(version.body, Kind::body));
  if (version.filled > 0) erase_group(tree, version.map, Kind::extent);
}

// What has been revived since, or has died again, has left its grave empty.
void clear_grave(Transaction& tree, const Stamp& stamp, Id id) {
  tree.erase(make_key(kVolume, Kind::grave, stamp, id));
  if (const auto version = load<Version>(tree, id);
      version.replaced && version.replaced->at == stamp) {
    tree.erase(make_key(id, Kind::version));
  }
  if (const auto link = load<Link>(tree, id); link.died == stamp) {
    tree.erase(make_key(id, Kind::link));
    const auto inode = load<Inode>(tree, link.inode);
    if (inode.names == 0 && inode.removed == id) erase_inode(tree, link.inode, inode);
  }
}

}  // namespace

void dig_grave(Transaction& tree, const Stamp& stamp, Id id) {
  tree.put(make_key(kVolume, Kind::grave, stamp, id), {});
}

void scan_graves(const View& tree, const Stamp& after, const Stamp& through,
                 absl::FunctionRef<bool(const Stamp&, Id)> visit) {
  tree.scan(end_of_prefix(make_key(kVolume, Kind::grave, after)),
            end_of_prefix(make_key(kVolume, Kind::grave, through)), [&](Row row) {
              return visit(key_part<Stamp>(row.key, kGroupBytes),
                           key_part<Id>(row.key, kGroupBytes + Stamp::kBytes));
            });
}

void collect(Transaction& tree, const Collect& range) {
  std::vector<std::pair<Stamp, Id>> graves;
  scan_graves(tree, range.after, range.through, [&](const Stamp& stamp, Id id) {
    graves.emplace_back(stamp, id);
    return true;
  });
  for (const auto& [stamp, id] : graves) clear_grave(tree, stamp, id);
}

}  // namespace patchfs
