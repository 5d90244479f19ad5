// The calls of Volume below `.snapshots`.
#include "core/time_text.h"
#include "volume/inode_number.h"
#include "volume/volume.h"

namespace patchfs {
namespace {

constexpr auto kStale = static_cast<std::errc>(ESTALE);

}  // namespace

Result<Inode> Volume::inode_in_past(File& file) const {
  if (!file.vintage) return Inode{.mode = S_IFDIR | 0555, .names = 1};
  Vintage& vintage = *file.vintage;
  if (!is_readable(queue_, vintage.tree.moment())) {
    const std::optional<Stamp> moment =
        vintage.time ? moment_at(queue_, *vintage.time) : std::nullopt;
    if (!moment) return fail(kStale);
    vintage.tree = Past(queue_, *moment);
  }
  // A late patch may change a moment that is not settled, and an earlier one may lack the file.
  const Archive& archive = queue_.archive();
  const auto cut = archive.cuts().find(vintage.tree.moment());
  if (cut != archive.cuts().end() && !archive.existed(cut->second, file.inode)) return fail(kStale);
  auto inode = load<Inode>(vintage.tree, file.inode);
  if (inode.names == 0 || inode.version != vintage.version ||
      load<Version>(vintage.tree, inode.version).size != vintage.size ||
      vintage.tree.gap_for(inode))
    return fail(kStale);
  return inode;
}

Result<Found> Volume::found_in_past(Id id, const Inode& inode, Vintage vintage) {
  vintage.version = inode.version;
  vintage.size = load<Version>(vintage.tree, inode.version).size;
  Stat stat = stat_of(vintage.tree, id, inode);
  stat.number = inode_number(id, vintage.label);
  return Found{files_.look_up(id, vintage), stat};
}

Result<Found> Volume::lookup_in_past(FileId directory, ByteView name) {
  if (!is_past(directory)) return Found{kSnapshotsFile, stat(kSnapshotsFile).value()};
  if (name.size() > kMaxNameBytes) return fail(std::errc::filename_too_long);
  const auto found = inode_of(directory);
  PATCHFS_TRY(found);

  if (directory == kSnapshotsFile) {
    const std::optional<NamedSnapshot> snapshot = snapshots_.find(name);
    std::optional<Time> time;
    if (const Result<Time> parsed = parse_time(name); parsed && !snapshot) time = *parsed;
    writer_.flush();
    const std::optional<Stamp> moment = snapshot ? snapshot->stamp
                                        : time   ? moment_at(queue_, *time)
                                                 : std::nullopt;
    if (!moment || !is_readable(queue_, *moment)) return fail(std::errc::no_such_file_or_directory);
    const Past tree(queue_, *moment);
    const auto root = load<Inode>(tree, kRoot);
    if (!root.is_directory()) return fail(std::errc::no_such_file_or_directory);
    return found_in_past(kRoot, root, {tree, time, label_of(name, snapshot ? *moment : Stamp{})});
  }

  const File& parent = *found->first;
  const Past& tree = parent.vintage->tree;
  const std::optional<Id> link =
      Spelling(tree, key_, logs_).find({parent.inode, key_.seal_name(name)}, name);
  if (!link) return fail(std::errc::no_such_file_or_directory);
  const std::optional<Past::Relic> relic = tree.intact(load<Link>(tree, *link));
  if (!relic) return fail(std::errc::io_error);
  const bool is_earlier = relic->tree.moment() != tree.moment();
  return found_in_past(
      relic->id, relic->inode,
      {relic->tree, is_earlier ? std::nullopt : parent.vintage->time, parent.vintage->label});
}

Result<void> Volume::list_in_past(FileId directory, std::uint64_t offset,
                                  absl::FunctionRef<bool(const Listed&)> visit) {
  return inode_of(directory).map([&](const auto& found) {
    const File& file = *found.first;
    list_in(files_.tree_of(file), file.inode, file.vintage ? file.vintage->label : 0, offset,
            visit);
  });
}

}  // namespace patchfs
