#include "tree/apply.h"

#include "tree/bodies.h"
#include "tree/extents.h"
#include "tree/graves.h"
#include "tree/names.h"
#include "tree/tokens.h"

namespace patchfs {
namespace {

using Arrival = Names::Arrival;

class Applier {
 public:
  Applier(Transaction& tree, const Patch& patch)
      : tree_(tree), patch_(patch), names_(tree, patch), bodies_(tree, patch) {}

  void operator()(const Create& create) {
    if (!create.place && find<Inode>(tree_, kRoot)) return;
    const Id id = create.place ? patch_.id : kRoot;
    Inode inode{.mode = create.mode,
                .uid = create.uid,
                .gid = create.gid,
                .device = create.device,
                .target = create.target,
                .atime = create.atime.value_or(patch_.time),
                .ctime = patch_.time,
                .names = create.place ? 0U : 1U,
                .filled = total_length(create.extents),
                .creator = {patch_.stamp.node, patch_.id.number}};
    const Time mtime = create.mtime.value_or(patch_.time);
    if (inode.is_directory()) {
      save(tree_, id, Listing{mtime, patch_.time});
    } else {
      inode.mtime = mtime;
      inode.version = id;
      bodies_.create(create);
    }
    save(tree_, id, inode);
    if (create.place) add_link(id, inode, *create.place, create.copy);
  }

  void operator()(const HardLink& link) {
    auto inode = load<Inode>(tree_, link.inode);
    if (!inode.version) return;
    inode.spare = false;
    save(tree_, link.inode, inode);
    add_link(link.inode, inode, link.place);
  }

  void operator()(const Write& write) {
    bodies_.write(write);
    if (write.then) (*this)(*write.then);
  }

  void operator()(const Append& append) { bodies_.append(append); }
  void operator()(const Unlink& target) { unlink(target, true); }

  // The empty append makes a concurrent delete or rewrite of the winner keep these bytes.
  void operator()(const Tidy& tidy) {
    bodies_.append(tidy.winner);
    unlink(tidy.copy, false);
  }

  void operator()(const Rename& rename) {
    if (!can_move(rename.move) || (rename.swap && !can_move(*rename.swap))) return;
    if (rename.target) unlink(*rename.target, true);
    // A file would give way to a directory that has yet to leave.
    const bool swap_first = rename.swap && load<Link>(tree_, rename.swap->link).is_directory() &&
                            !load<Link>(tree_, rename.move.link).is_directory();
    if (swap_first) move(*rename.swap);
    move(rename.move);
    if (rename.swap && !swap_first) move(*rename.swap);
  }

  void operator()(const SetAttributes& set) {
    const Id id = resolve_alias(tree_, set.inode);
    update<Inode>(tree_, id, [&](Inode& inode) {
      if (set.permissions) inode.mode = (inode.mode & S_IFMT) | *set.permissions;
      inode.uid = set.uid.value_or(inode.uid);
      inode.gid = set.gid.value_or(inode.gid);
      inode.atime = set.atime.value_or(inode.atime);
      inode.ctime = patch_.time;
      if (!set.mtime) return;
      if (inode.is_directory()) {
        save(tree_, id, Listing{*set.mtime, patch_.time});
      } else {
        inode.mtime = *set.mtime;
      }
    });
  }

  void operator()(const SetXattr& set) {
    const Id id = resolve_alias(tree_, set.inode);
    update<Inode>(tree_, id, [&](Inode& inode) {
      inode.ctime = patch_.time;
      const Bytes key = xattr_key(id, set.name);
      set.value ? tree_.put(key, encode(Xattr{set.name, *set.value})) : tree_.erase(key);
    });
  }

  void operator()(const Collect& range) { collect(tree_, range); }

  // Membership is kept with the logs, which a node must check before it can show them.
  void operator()(const Member& /*member*/) {}
  void operator()(const Remove& remove) { name_heir(tree_, remove); }
  void operator()(const Acknowledge& /*acknowledge*/) {}

  void operator()(const MoveToken& token) { move_token(tree_, patch_.stamp.node, token); }

  void operator()(const Snapshot& snapshot) {
    if (snapshot.name.empty()) return;
    Bytes key = make_key(snapshot_prefix(snapshot.name), snapshot.deletes.value_or(patch_.stamp));
    snapshot.deletes ? tree_.erase(std::move(key)) : tree_.put(std::move(key), snapshot.name);
  }
  void operator()(const Forget& /*forget*/) {}

  void operator()(const Settings& set) {
    Settings settings = settings_of(tree_);
    if (set.history_seconds) settings.history_seconds = set.history_seconds;
    if (set.max_absence_seconds) settings.max_absence_seconds = set.max_absence_seconds;
    if (set.quota_bytes) settings.quota_bytes = set.quota_bytes;
    for (const Recovery& recovery : set.recoveries) settings.recoveries.push_back(recovery);
    tree_.put(make_key(kVolume, Kind::settings), encode(settings));
  }

 private:
  void add_link(Id id, const Inode& inode, const Place& place, std::optional<Tag> tag = {}) {
    names_.place(patch_.id, {id, inode.mode & S_IFMT, place, tag, patch_.stamp}, Arrival::made);
  }

  // A copy that this order lacks cannot be moved.
  [[nodiscard]] bool can_move(const Move& move) const {
    return find<Inode>(tree_, load<Link>(tree_, move.link).inode).has_value();
  }

  void move(const Move& move) {
    // Reviving can merge directories, so only afterwards is it known whether there is a cycle.
    const Id directory = names_.revive_directory(move.to.directory);
    const Id id = resolve_alias(tree_, move.link);
    std::optional<Link> link = find<Link>(tree_, id);
    if (!link || (link->is_directory() && lies_in(tree_, directory, id))) return;
    names_.lift(id, *link);
    update<Inode>(tree_, link->inode, [](Inode& inode) { inode.spare = false; });
    const Place place{directory, move.to.name};
    names_.place(id,
                 {.inode = link->inode, .type = link->type, .place = place, .stamp = patch_.stamp},
                 Arrival::renamed);
  }

  void unlink(const Unlink& target, bool by_user) {
    const Id id = target.saw ? target.link : resolve_alias(tree_, target.link);
    const std::optional<Link> link = find<Link>(tree_, id);
    if (link && (link->stamp > target.stamp || link->is_directory() == target.saw.has_value()))
      return;
    const bool live = link && !link->died;
    if (!target.saw) {
      if (live && is_empty_directory(tree_, id)) names_.remove(id);
      return;
    }

    if (target.last) bodies_.cover(*target.saw, by_user);
    if (live && load<Inode>(tree_, link->inode).names > 1) {
      names_.remove(id);
    } else if (live) {
      update<Inode>(tree_, link->inode, [](Inode& inode) { inode.spare = true; });
    }
    if (link) remove_if_done_with(link->inode);
    if (const auto seen = find<Version>(tree_, target.saw->version); seen && !seen->replaced) {
      remove_if_done_with(inode_of(tree_, *seen));
    }
    if (link && target.home && load<Inode>(tree_, link->inode).spare) send_home(id, *target.home);
  }

  void remove_if_done_with(Id file) {
    const auto inode = load<Inode>(tree_, file);
    if (!inode.spare || inode.names == 0) return;
    const auto version = load<Version>(tree_, inode.version);
    if (!version.is_within(version.covered)) return;
    for (const Id name : live_links(tree_, file, inode)) names_.remove(name);
  }

  // An edit that outlives an editor's backup file belongs beside the file that was edited.
  void send_home(Id id, const Place& home) {
    auto link = load<Link>(tree_, id);
    const bool live = !link.died;
    names_.lift(id, link);
    link.place = home;
    link.tag.reset();
    link.yields = true;
    live ? names_.place(id, std::move(link), Arrival::made) : names_.park(id, std::move(link));
  }

  Transaction& tree_;
  const Patch& patch_;
  Names names_;
  Bodies bodies_;
};

}  // namespace

void apply(const Patch& patch, Transaction& tree) {
  if (patch.follows) {
    tree.put(make_key(kVolume, Kind::beginning, patch.stamp.node, patch.id.incarnation),
             encode(Beginning{patch.id.number, *patch.follows}));
  }
  std::visit(Applier(tree, patch), patch.change);
}

}  // namespace patchfs
