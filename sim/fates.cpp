#include "sim/fates.h"

#include <algorithm>
#include <map>
#include <set>

#include "sim/patch_text.h"
#include "sim/violation.h"
#include "tree/state.h"

namespace patchfs::sim {
namespace {

using Issued = History::Issued;

template <class T>
const T* change_of(const Issued& issued) {
  return std::get_if<T>(&issued.patch.change);
}

const Unlink* unlink_of(const Issued& issued) {
  if (const auto* tidy = change_of<Tidy>(issued)) return &tidy->copy;
  const auto* rename = change_of<Rename>(issued);
  return rename && rename->target ? &*rename->target : change_of<Unlink>(issued);
}

std::vector<Id> links_moved(const Issued& issued) {
  const auto* rename = change_of<Rename>(issued);
  if (!rename) return {};
  if (!rename->swap) return {rename->move.link};
  return {rename->move.link, rename->swap->link};
}

// What its author saw, and meant to replace or delete.
const Saw* destroyed_by(const Issued& issued) {
  if (const auto* write = change_of<Write>(issued)) return &write->saw;
  const Unlink* const unlink = unlink_of(issued);
  return unlink && unlink->last ? &*unlink->saw : nullptr;
}

// The id of a copy is a hash, where that of a patch holds its number.
bool is_copy(Id id) { return id.number > UINT32_MAX; }

bool are_concurrent(const Issued* one, const Issued* other) {
  return one != other && !one->is_within(other->seen) && !other->is_within(one->seen);
}

// The versions that stem from one, and the patches that touch them.
class Families {
 public:
  Families(Patches patches, const View& tree) : patches_(patches), tree_(tree) {
    for (const Issued* issued : patches) {
      if (const auto* write = change_of<Write>(*issued)) {
        founders_[issued->patch.id] = founder_of(write->saw.version);
      }
      const auto* link = change_of<HardLink>(*issued);
      if (link && is_copy(link->inode)) links_to_copies_.insert(issued->patch.id);
    }
  }

  [[nodiscard]] bool may_keep_deleted(Id version) const {
    std::vector<const Issued*> kin;
    std::ranges::copy_if(patches_, std::back_inserter(kin),
                         [&](const Issued* issued) { return touches(*issued, version); });
    return std::ranges::any_of(kin, [&](const Issued* issued) {
      const auto races = [&](const Issued* other) { return are_concurrent(issued, other); };
      const Unlink* const unlink = unlink_of(*issued);
      const auto is_of_copy = [&](Id link) {
        return is_copy(link) || links_to_copies_.contains(link);
      };
      const bool names_copy = (unlink && is_of_copy(unlink->link)) ||
                              std::ranges::any_of(links_moved(*issued), is_of_copy);
      const bool gives_name = change_of<Rename>(*issued) || change_of<HardLink>(*issued);
      return (gives_name && std::ranges::any_of(kin, races)) ||
             (names_copy && std::ranges::any_of(patches_, races));
    });
  }

 private:
  [[nodiscard]] Id founder_of(Id version) const {
    const auto founder = founders_.find(version);
    return founder == founders_.end() ? version : founder->second;
  }

  [[nodiscard]] bool touches(const Issued& issued, Id version) const {
    const auto is_kin = [&](Id other) { return founder_of(other) == founder_of(version); };
    const auto holds_kin = [&](Id inode) {
      // A copy that this order lacks could have been of any file.
      const std::optional<Inode> row = find<Inode>(tree_, inode);
      return !row || is_kin(row->version);
    };
    if (const auto* write = change_of<Write>(issued)) return is_kin(write->saw.version);
    if (const auto* append = change_of<Append>(issued)) return is_kin(append->version);
    if (const auto* link = change_of<HardLink>(issued)) return holds_kin(link->inode);
    const auto* tidy = change_of<Tidy>(issued);
    const Unlink* const unlink = unlink_of(issued);
    return (tidy && is_kin(tidy->winner.version)) ||
           (unlink && unlink->saw && is_kin(unlink->saw->version)) ||
           std::ranges::any_of(links_moved(issued),
                               [&](Id link) { return holds_kin(load<Link>(tree_, link).inode); });
  }

  Patches patches_;
  const View& tree_;
  std::map<Id, Id> founders_;
  std::set<Id> links_to_copies_;
};

}  // namespace

void check_names_last(Patches patches, const View& tree) {
  std::map<Id, const Issued*> given;
  for (const Issued* issued : patches) {
    if (const Unlink* unlink = unlink_of(*issued)) {
      const auto giver = given.find(unlink->link);
      if (giver != given.end() && giver->second->is_within(issued->seen)) given.erase(giver);
    }
    const auto* create = change_of<Create>(*issued);
    const auto* link = change_of<HardLink>(*issued);
    if ((create && !S_ISDIR(create->mode)) || (link && !is_copy(link->inode))) {
      given[issued->patch.id] = issued;
    }
    // Whatever names a copy may do nothing.
    const std::vector<Id> moved = links_moved(*issued);
    const auto is_certain = [&](Id id) {
      return !is_copy(id) && !is_copy(load<Link>(tree, id).inode) && find<Link>(tree, id);
    };
    if (!std::ranges::all_of(moved, is_certain)) {
      for (const Id id : moved) given.erase(id);
      continue;
    }
    for (const Id id : moved) {
      if (!load<Link>(tree, id).is_directory()) given[id] = issued;
    }
  }
  for (const auto& [id, giver] : given) {
    if (const std::optional<Link> link = find<Link>(tree, id); !link || link->died) {
      throw Violation("names", "no one who saw it removed the name given by\n  {}",
                      describe(giver->patch));
    }
  }
}

void check_winners_last(Patches patches, const View& tree) {
  for (const Issued* issued : patches) {
    const auto* tidy = change_of<Tidy>(*issued);
    if (!tidy) continue;
    const auto gives_it_up = [&](const Issued* later) {
      const Saw* const saw = destroyed_by(*later);
      return saw && saw->version == tidy->winner.version && issued->is_within(later->seen);
    };
    if (std::ranges::any_of(patches, gives_it_up)) continue;
    const auto version = load<Version>(tree, tidy->winner.version);
    if (version.replaced || load<Inode>(tree, inode_of(tree, version)).names == 0) {
      throw Violation("twins", "both files are gone after\n  {}", describe(issued->patch));
    }
  }
}

void check_deleted_stay_deleted(Patches patches, const View& tree) {
  struct Gone {
    Marks appends;
    const Issued* last = nullptr;
  };
  std::map<Id, Gone> gone;
  for (const Issued* issued : patches) {
    if (const Saw* saw = destroyed_by(*issued)) {
      gone[saw->version].last = issued;
      for (const Mark mark : saw->appends) advance(gone[saw->version].appends, mark);
    }
  }
  const Families families(patches, tree);
  for (const auto& [id, how] : gone) {
    const std::optional<Version> version = find<Version>(tree, id);
    if (!version || version->replaced || !version->is_within(Saw{id, how.appends})) continue;
    if (load<Inode>(tree, inode_of(tree, *version)).names > 0 && !families.may_keep_deleted(id)) {
      throw Violation("deletion", "a file still holds what was replaced or deleted by\n  {}",
                      describe(how.last->patch));
    }
  }
}

}  // namespace patchfs::sim
