#include "tree/graves.h"

#include "tree/tokens.h"

namespace patchfs {
namespace {

// Empties graves until it has erased kMaxCollectedExtents. A grave whose extent map is only partly
// erased stays, with the key from which to go on as its value.
class Sweep {
 public:
  explicit Sweep(Transaction& tree) : tree_(tree) {}

  [[nodiscard]] bool is_spent() const { return allowance_ == 0; }

  void clear(const Stamp& stamp, Id id) {
    Bytes key = make_key(kVolume, Kind::grave, stamp, id);
    Bytes extents(tree_.get(key).value_or(""));
    if (extents.size() < kGroupBytes) extents = erase_dead(stamp, id);
    if (!extents.empty()) extents = erase_group_from(extents, allowance_);
    extents.empty() ? tree_.erase(std::move(key)) : tree_.put(std::move(key), std::move(extents));
  }

 private:
  // Returns the group of the extents that are left without an owner, if any. What has been revived
  // since, or has died again, has left its grave empty.
  Bytes erase_dead(const Stamp& stamp, Id id) {
    if (const auto version = load<Version>(tree_, id);
        version.replaced && version.replaced->at == stamp) {
      return erase_version(id, version);
    }
    const auto link = load<Link>(tree_, id);
    if (link.died != stamp) return {};
    tree_.erase(make_key(id, Kind::link));
    const auto inode = load<Inode>(tree_, link.inode);
    return inode.names == 0 && inode.removed == id ? erase_inode(link.inode, inode) : Bytes();
  }

  Bytes erase_inode(Id id, const Inode& inode) {
    tree_.erase(make_key(id, Kind::inode));
    std::size_t unlimited = SIZE_MAX;
    erase_group_from(make_key(id, Kind::xattr), unlimited);
    if (inode.is_directory()) {
      tree_.erase(make_key(id, Kind::listing));
      tree_.erase(make_key(id, Kind::subdirectories));
      return {};
    }
    erase_token(tree_, id);
    const auto version = load<Version>(tree_, inode.version);
    if (version.body != id) tree_.erase(make_key(version.body, Kind::body));
    return erase_version(inode.version, version);
  }

  Bytes erase_version(Id id, const Version& version) {
    tree_.erase(make_key(id, Kind::version));
    return version.has_map() && version.filled > 0 ? make_key(version.map, Kind::extent) : Bytes();
  }

  // Returns the first key that the allowance did not reach, or nothing.
  Bytes erase_group_from(ByteView from, std::size_t& allowance) {
    std::vector<Bytes> keys;
    tree_.scan(from, end_of_prefix(from.substr(0, kGroupBytes)), [&](Row row) {
      keys.emplace_back(row.key);
      return keys.size() <= allowance;
    });
    for (Bytes& key : keys) {
      if (allowance == 0) return key;
      tree_.erase(std::move(key));
      --allowance;
    }
    return {};
  }

  Transaction& tree_;
  std::size_t allowance_ = kMaxCollectedExtents;
};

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

std::optional<Stamp> first_grave(const View& tree, const Stamp& after, const Stamp& through) {
  std::optional<Stamp> first;
  scan_graves(tree, after, through, [&](const Stamp& stamp, Id /*id*/) {
    first = stamp;
    return false;
  });
  return first;
}

void collect(Transaction& tree, const Collect& range) {
  std::vector<std::pair<Stamp, Id>> graves;
  scan_graves(tree, range.after, range.through, [&](const Stamp& stamp, Id id) {
    graves.emplace_back(stamp, id);
    return true;
  });
  Sweep sweep(tree);
  for (const auto& [stamp, id] : graves) {
    if (!sweep.is_spent()) sweep.clear(stamp, id);
  }
}

}  // namespace patchfs
