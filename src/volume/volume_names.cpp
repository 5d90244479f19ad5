// The calls of Volume on directories.
#include "volume/inode_number.h"
#include "volume/volume.h"

namespace patchfs {
namespace {

constexpr std::uint32_t kMaxLinks = 65'000;
constexpr std::size_t kMaxTargetBytes = 4095;
constexpr std::uint64_t kDotEntries = 2;

}  // namespace

Result<Id> Volume::live_directory(FileId directory) {
  const File* file = files_.find(directory);
  if (file == nullptr) return fail(std::errc::no_such_file_or_directory);
  if (is_past(directory)) return fail(std::errc::read_only_file_system);
  if (file->inode == kRoot) return kRoot;
  const std::optional<Link> link = find<Link>(tree_, file->inode);
  if (link && !link->is_directory()) return fail(std::errc::not_a_directory);
  if (!link || link->died) return fail(std::errc::no_such_file_or_directory);
  return file->inode;
}

Result<Volume::Slot> Volume::slot_of(FileId directory, ByteView name) {
  const Result<Id> parent = live_directory(directory);
  PATCHFS_TRY(parent);
  if (name.size() > kMaxNameBytes) return fail(std::errc::filename_too_long);
  Slot slot{.place = {*parent, file_names_.seal(name)}};
  slot.id = spelling_.find(slot.place, name);
  if (slot.id) slot.link = load<Link>(tree_, *slot.id);
  if (!slot.id && *parent == kRoot && name == kSnapshotsName)
    return fail(std::errc::read_only_file_system);
  return slot;
}

Result<Volume::Slot> Volume::free_slot(FileId directory, ByteView name) {
  Result<Slot> slot = slot_of(directory, name);
  if (slot && slot->id) return fail(std::errc::file_exists);
  if (slot && full_) return fail(std::errc::no_space_on_device);
  return slot;
}

Result<Volume::Slot> Volume::taken_slot(FileId directory, ByteView name) {
  Result<Slot> slot = slot_of(directory, name);
  if (slot && !slot->id) return fail(std::errc::no_such_file_or_directory);
  return slot;
}

Found Volume::found(Id inode) {
  return Found{files_.look_up(inode), stat_of(tree_, inode, load<Inode>(tree_, inode))};
}

Result<Found> Volume::lookup(FileId directory, ByteView name) {
  const Result<Slot> slot = taken_slot(directory, name);
  if (!slot && slot.error().code == std::errc::read_only_file_system)
    return lookup_in_past(directory, name);
  return slot.map([&](const Slot& taken) { return found(taken.link.inode); });
}

Found Volume::lookup(const Listed& listed) {
  const Found entry = found(listed.inode);
  if (!S_ISREG(entry.stat.mode) || entry.stat.size == 0 || entry.stat.size > kSmallFileBytes)
    return entry;
  if (File* last = files_.find(std::exchange(last_listed_, entry.file)))
    last->next_listed = entry.file;
  return entry;
}

void Volume::forget(FileId file, std::uint64_t lookups) { files_.forget(file, lookups); }

Result<void> Volume::list(FileId directory, std::uint64_t offset,
                          absl::FunctionRef<bool(const Listed&)> visit) {
  if (is_past(directory)) return list_in_past(directory, offset, visit);
  if (offset == 0) last_listed_ = {};
  return live_directory(directory).map([&](Id id) { list_in(tree_, id, 0, offset, visit); });
}

void Volume::list_in(const View& tree, Id directory, std::uint64_t label, std::uint64_t offset,
                     absl::FunctionRef<bool(const Listed&)> visit) const {
  const Id parent =
      directory == kRoot || !directory ? kRoot : load<Link>(tree, directory).place.directory;
  if (offset < 1 && !visit({".", inode_number(directory, label), S_IFDIR, 1})) return;
  if (offset < 2 && !visit({"..", inode_number(parent, label), S_IFDIR, 2})) return;

  const std::uint64_t first_slot = offset - std::min(offset, kDotEntries);
  if (!directory) {
    return snapshots_.scan([&](const NamedSnapshot& snapshot) {
      return snapshot.slot < first_slot ||
             visit({snapshot.name, inode_number(kRoot, label_of(snapshot.name, snapshot.stamp)),
                    S_IFDIR, snapshot.slot + 1 + kDotEntries});
    });
  }
  const Spelling spelling(tree, key_, logs_);
  const Bytes group = make_key(directory, Kind::entry);
  tree.scan(make_key(group, first_slot), end_of_prefix(group), [&](Row row) {
    const auto link_id = key_part<Id>(row.value);
    const auto link = load<Link>(tree, link_id);
    const std::uint64_t next = key_part<std::uint64_t>(row.key, kGroupBytes) + 1 + kDotEntries;
    return visit({spelling.name_of(link_id, link), inode_number(link.inode, label), link.type, next,
                  label == 0 ? link.inode : Id{}});
  });
}

Result<Found> Volume::create(FileId directory, ByteView name, const NewFile& file) {
  Result<Slot> slot = free_slot(directory, name);
  PATCHFS_TRY(slot);
  if (!is_valid_mode(file.mode)) return fail(std::errc::invalid_argument);
  if (file.target.size() > kMaxTargetBytes) return fail(std::errc::filename_too_long);
  writer_.flush();
  const auto parent = load<Inode>(tree_, slot->place.directory);
  Create create{std::move(slot->place), file.mode, file.uid, file.gid, file.device};
  if (S_ISLNK(file.mode)) create.target = key_.seal(file.target);
  if ((parent.mode & S_ISGID) != 0) {
    create.gid = parent.gid;
    if (S_ISDIR(file.mode)) create.mode |= S_ISGID;
  }
  files_.spoil_others(directory, name);
  return found(writer_.issue(std::move(create)));
}

Result<Found> Volume::link(FileId file, FileId directory, ByteView name) {
  Result<Slot> slot = free_slot(directory, name);
  PATCHFS_TRY(slot);
  const auto source = inode_of(file);
  PATCHFS_TRY(source);
  const auto& [known, inode] = *source;
  if (is_past(file)) return fail(std::errc::cross_device_link);
  if (inode.is_directory()) return fail(std::errc::operation_not_permitted);
  if (inode.names == 0) return fail(std::errc::no_such_file_or_directory);
  if (inode.names >= kMaxLinks) return fail(std::errc::too_many_links);
  writer_.issue(HardLink{known->inode, std::move(slot->place)});
  files_.spoil_others(directory, name);
  files_.spoil_others(file);
  ++known->lookups;
  return Found{file, stat_of(tree_, known->inode, load<Inode>(tree_, known->inode))};
}

// Requires: nothing is held back.
Unlink Volume::unlink_of(const Slot& slot) const {
  Unlink unlink{.link = slot.id.value_or(Id{}), .stamp = slot.link.stamp};
  if (slot.link.is_directory()) return unlink;
  const auto inode = load<Inode>(tree_, slot.link.inode);
  unlink.saw = saw_of(inode, load<Version>(tree_, inode.version));
  unlink.last = inode.names == 1;
  return unlink;
}

void Volume::note_unlinked(const Slot& slot) {
  files_.spoil_if_shared(slot.link.inode);
  if (!slot.link.is_directory()) {
    files_.review(slot.link.inode);
    tidier_.nudge();
    return;
  }
  // The kernel never lets a directory that it has removed come back.
  for (const FileId id : files_.of(slot.link.inode)) files_.detach(id);
}

Result<void> Volume::unlink(FileId directory, ByteView name) {
  const Result<Slot> slot = taken_slot(directory, name);
  PATCHFS_TRY(slot);
  if (slot->link.is_directory()) return fail(std::errc::is_a_directory);
  if (jammed_) return fail(std::errc::no_space_on_device);
  writer_.flush();
  Unlink unlink = unlink_of(*slot);
  if (const std::optional<Place> former = renames_.former_place(unlink.link);
      former && unlink.last) {
    const std::optional<Id> heir = link_at(tree_, *former);
    if (heir && heir != unlink.link && !load<Link>(tree_, *heir).is_directory())
      unlink.home = former;
  }
  writer_.issue(std::move(unlink));
  files_.spoil_others(directory, name);
  note_unlinked(*slot);
  return {};
}

Result<void> Volume::remove_directory(FileId directory, ByteView name) {
  const Result<Slot> slot = taken_slot(directory, name);
  PATCHFS_TRY(slot);
  if (!slot->link.is_directory()) return fail(std::errc::not_a_directory);
  if (!is_empty_directory(tree_, slot->link.inode)) return fail(std::errc::directory_not_empty);
  if (jammed_) return fail(std::errc::no_space_on_device);
  writer_.issue(unlink_of(*slot));
  files_.spoil_others(directory, name);
  note_unlinked(*slot);
  return {};
}

Result<void> Volume::check_rename(const Slot& from, const Slot& to, RenameMode mode) const {
  const auto would_loop = [&](const Slot& mover, const Slot& destination) {
    return mover.link.is_directory() &&
           lies_in(tree_, destination.place.directory, mover.link.inode);
  };
  if (mode == RenameMode::no_replace && to.id) return fail(std::errc::file_exists);
  if (mode == RenameMode::exchange && !to.id) return fail(std::errc::no_such_file_or_directory);
  if (would_loop(from, to) || (mode == RenameMode::exchange && would_loop(to, from))) {
    return fail(std::errc::invalid_argument);
  }
  if (mode == RenameMode::exchange || !to.id || to.id == from.id) return {};
  if (from.link.is_directory() != to.link.is_directory()) {
    return fail(to.link.is_directory() ? std::errc::is_a_directory : std::errc::not_a_directory);
  }
  if (to.link.is_directory() && !is_empty_directory(tree_, to.link.inode)) {
    return fail(std::errc::directory_not_empty);
  }
  return {};
}

Result<void> Volume::rename(FileId directory, ByteView name, FileId new_directory,
                            ByteView new_name, RenameMode mode) {
  const Result<Slot> from = taken_slot(directory, name);
  PATCHFS_TRY(from);
  const Result<Slot> to = slot_of(new_directory, new_name);
  PATCHFS_TRY(to);
  PATCHFS_TRY(check_rename(*from, *to, mode));
  if (to->id && to->link.inode == from->link.inode) return {};
  if (jammed_) return fail(std::errc::no_space_on_device);

  writer_.flush();
  const Id mover = from->id.value_or(Id{});
  Rename rename{.move = {mover, to->place}};
  const bool replaces = to->id && mode != RenameMode::exchange;
  if (replaces) {
    rename.target = unlink_of(*to);
  } else if (to->id) {
    rename.swap = {*to->id, from->place};
    renames_.note(*to->id, to->place);
  }
  writer_.issue(std::move(rename));
  renames_.note(mover, from->place);
  files_.spoil_others(directory, name);
  files_.spoil_others(new_directory, new_name);
  files_.spoil_if_shared(from->link.inode);
  files_.spoil_if_shared(to->link.inode);
  if (replaces) note_unlinked(*to);
  tidier_.nudge();
  return {};
}

std::vector<Conflict> Volume::conflicts() {
  writer_.flush();
  std::vector<Conflict> conflicts;
  scan_group(tree_, kVolume, Kind::conflict, [&](Row row) {
    const auto id = key_part<Id>(row.key, kGroupBytes);
    const auto link = load<Link>(tree_, id);
    const Tag tag = link.tag.value_or(Tag{});
    Conflict& conflict =
        conflicts.emplace_back(spelling_.path_of(id), spelling_.site_of(tag.node), tag.time);
    conflict.winner =
        conflict.copy.substr(0, conflict.copy.rfind('/') + 1) + spelling_.plain_name(link.place);
    if (const std::optional<Id> winner = link_at(tree_, link.place)) {
      const Tag last = last_writer(tree_, load<Link>(tree_, *winner));
      conflict.winner_site = spelling_.site_of(last.node);
      conflict.winner_time = last.time;
    }
    return true;
  });
  std::ranges::sort(conflicts, {}, &Conflict::copy);
  return conflicts;
}

}  // namespace patchfs
