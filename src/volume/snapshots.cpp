#include "volume/snapshots.h"

#include "core/units.h"

namespace patchfs {
namespace {

constexpr std::size_t kMaxSnapshotNameBytes = 200;

ByteView without_ordinal(ByteView name) {
  const std::size_t mark = name.find_last_not_of("0123456789");
  return mark != ByteView::npos && mark + 1 < name.size() && name[mark] == '~'
             ? name.substr(0, mark)
             : name;
}

}  // namespace

void Snapshots::scan(ByteView prefix, absl::FunctionRef<bool(const NamedSnapshot&)> visit) const {
  Bytes last;
  std::uint64_t twins = 0;
  tree_.scan(prefix, end_of_prefix(prefix), [&](Row row) {
    twins = std::exchange(last, row.value) == row.value ? twins + 1 : 0;
    const std::optional<Bytes> name = key_.open_name(row.value);
    return !name || visit({twins == 0 ? *name : fmt::format("{}~{}", *name, twins + 1), last,
                           key_part<Stamp>(row.key, row.key.size() - Stamp::kBytes),
                           (key_part<std::uint64_t>(row.key, kGroupBytes) >> 3) + twins});
  });
}

void Snapshots::scan(absl::FunctionRef<bool(const NamedSnapshot&)> visit) const {
  scan(make_key(kVolume, Kind::snapshot), visit);
}

std::optional<NamedSnapshot> Snapshots::find(ByteView name) const {
  std::optional<NamedSnapshot> found;
  if (without_ordinal(name).size() > kMaxSnapshotNameBytes) return found;
  scan(snapshot_prefix(key_.seal_name(without_ordinal(name))), [&](const NamedSnapshot& snapshot) {
    if (snapshot.name == name) found = snapshot;
    return !found;
  });
  return found;
}

Result<Snapshot> Snapshots::creation(ByteView name) const {
  if (name.empty() || name.size() > kMaxSnapshotNameBytes || name == "." || name == ".." ||
      name.find_first_of(ByteView("/\0", 2)) != ByteView::npos || without_ordinal(name) != name) {
    return fail(std::errc::invalid_argument,
                "\"{}\" cannot be a snapshot's name\nGive a directory's name of up to {} bytes, "
                "that does not end in ~ and a number.",
                printable(name), kMaxSnapshotNameBytes);
  }
  if (!find(name)) return Snapshot{key_.seal_name(name)};
  return fail(std::errc::file_exists,
              "there is a snapshot \"{}\" already\nChoose another name, or delete that one.",
              printable(name));
}

Result<Snapshot> Snapshots::deletion(ByteView name) const {
  if (const std::optional<NamedSnapshot> snapshot = find(name))
    return Snapshot{snapshot->sealed_name, snapshot->stamp};
  return fail(std::errc::no_such_file_or_directory,
              "there is no snapshot \"{}\"\n`sitectl snapshot DIR list` shows them.",
              printable(name));
}

}  // namespace patchfs
