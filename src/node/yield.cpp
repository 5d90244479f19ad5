#include "node/yield.h"

#include <algorithm>

namespace patchfs {
namespace {

constexpr std::size_t kSliceRows = 256;

}  // namespace

bool Yield::advance() {
  const Rows& rows = queue_.archive().rows();
  std::size_t count = 0;
  rows.scan(
      Table::history, Bytes(cursor_), end_of_prefix(make_key(ArchiveRow::index)), [&](Row row) {
        cursor_ = just_after(row.key);
        if (const IndexKey index = IndexKey::of(row.key); index.row == ArchiveRow::undo) {
          const auto id = key_part<Id>(index.key);
          if (kind_of(index.key) == Kind::inode) note_file(id, index.stamp);
          if (kind_of(index.key) == Kind::extent &&
              undone_value(
                  rows.get(Table::history, UndoKey{index.key, index.stamp}.bytes()).value_or("")))
            note_loss(id, index.stamp);
        }
        return ++count < kSliceRows;
      });
  return count == kSliceRows;
}

void Yield::note_file(Id id, const Stamp& changed) {
  const Archive& archive = queue_.archive();
  const auto cut = std::find_if(
      std::make_reverse_iterator(archive.cuts().upper_bound(changed)), archive.cuts().rend(),
      [](const auto& each) { return !each.second.is_dropped && each.second.may_yield(); });
  if (cut == archive.cuts().rend() || cut->first <= expired_ || !archive.existed(cut->second, id))
    return;
  const Past past(queue_, cut->first);
  const auto inode = load<Inode>(past, id);
  if (inode.names == 0 || inode.filled == 0) return;
  Map& map = maps_[load<Version>(past, inode.version).map];
  map.cut = cut->first;
  for (const Id link : live_links(past, id, inode)) {
    const Place place = load<Link>(past, link).place;
    map.place = checksum(make_key(place.directory, place.name));
    if (std::ranges::count(map.places, map.place) == 0) map.places.push_back(map.place);
  }
}

void Yield::note_loss(Id id, const Stamp& lost) {
  const auto found = maps_.find(id);
  if (found == maps_.end() || found->second.places.empty() ||
      queue_.archive().gap_at(id, found->second.cut))
    return;
  Map& map = found->second;
  if (!map.kept) {
    const auto is_used = [&](std::uint64_t place) { return used_places_.contains(place); };
    const Stamp older = kept_.try_emplace(map.place, map.cut).first->second;
    map.kept = std::ranges::all_of(map.places, is_used) ? older : map.cut;
    used_places_.insert(map.places.begin(), map.places.end());
  }
  if (map.cut > *map.kept) map.through = lost;
}

std::vector<Gap> Yield::gaps() const {
  std::vector<Gap> gaps;
  for (const auto& [id, map] : maps_) {
    if (map.through) gaps.push_back({id, *map.kept, *map.through});
  }
  return gaps;
}

}  // namespace patchfs
