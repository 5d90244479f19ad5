#include "queue/usage.h"

#include "tree/state.h"

namespace patchfs {
namespace {

constexpr ByteView kRowPrefix = "usage ";  // Then a uid. The value is its Tally.

std::pair<std::uint32_t, Tally> share_of(std::optional<ByteView> row) {
  const Inode inode = row ? decode_stored<Inode>(*row) : Inode{};
  if (inode.names == 0) return {};
  return {inode.uid, inode.is_directory() ? Tally{.directories = 1} : Tally{1, 0, inode.filled}};
}

}  // namespace

Usage::Usage(Buffer& rows) : rows_(rows) {
  rows.scan(Table::meta, kRowPrefix, end_of_prefix(kRowPrefix), [&](Row row) {
    Tally tally;
    for (std::uint64_t* count : {&tally.files, &tally.directories, &tally.bytes})
      take(row.value, *count);
    add(key_part<std::uint32_t>(row.key, kRowPrefix.size()), tally, +1);
    return true;
  });
  unsaved_.clear();
}

void Usage::add(std::uint32_t owner, const Tally& tally, int sign) {
  if (tally == Tally{}) return;
  Tally& owned = by_owner_[owner];
  for (Tally* sum : {&total_, &owned}) {
    sum->files += sign * tally.files;
    sum->directories += sign * tally.directories;
    sum->bytes += sign * tally.bytes;
  }
  if (owned == Tally{}) by_owner_.erase(owner);
  unsaved_.insert(owner);
}

void Usage::replace(std::optional<ByteView> before, std::optional<ByteView> after) {
  const auto going = share_of(before);
  const auto coming = share_of(after);
  if (going == coming) return;
  add(coming.first, coming.second, +1);
  add(going.first, going.second, -1);
}

void Usage::save() {
  for (const std::uint32_t owner : std::exchange(unsaved_, {})) {
    if (const auto owned = by_owner_.find(owner); owned != by_owner_.end()) {
      const auto& [files, directories, bytes] = owned->second;
      rows_.put(Table::meta, make_key(kRowPrefix, owner), make_key(files, directories, bytes));
    } else {
      rows_.erase(Table::meta, make_key(kRowPrefix, owner));
    }
  }
}

}  // namespace patchfs
