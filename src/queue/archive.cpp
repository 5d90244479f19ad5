#include "queue/archive.h"

namespace patchfs {
namespace {

using namespace std::chrono_literals;

// Each second that has a change begins with a cut. So does a change after a pause or by another
// node, since people will want to tell those apart; but only so many times.
constexpr Duration kPause = 20ms;
constexpr std::uint32_t kMaxCutsPerSecond = 16;

// The others only settle conflicts, or are about the volume.
bool is_kept(Kind kind) {
  switch (kind) {
    case Kind::inode:
    case Kind::link:
    case Kind::version:
    case Kind::listing:
    case Kind::subdirectories:
    case Kind::entry:
    case Kind::name:
    case Kind::extent:
    case Kind::xattr: return true;
    default: return false;
  }
}

// Whether a walk from the root could read it. Only scans and counts tell by an absence.
bool could_be_read(Kind kind, std::optional<ByteView> value) {
  switch (kind) {
    case Kind::inode: return value && decode_stored<Inode>(*value).names > 0;
    case Kind::link: return value && !decode_stored<Link>(*value).died;
    case Kind::version: return value && !decode_stored<Version>(*value).replaced;
    default: return true;
  }
}

bool fall_in_one(Duration period, const Stamp& one, const Stamp& other) {
  return one.time_ns / period.count() == other.time_ns / period.count();
}

bool is_well_formed_row(Row row) {
  const std::size_t length = row.key.size();
  constexpr std::size_t kCutBytes = 1 + Stamp::kBytes;
  constexpr std::size_t kGapBytes = 1 + Id::kBytes + Stamp::kBytes;
  switch (length == 0 || length > kMaxKeyBytes / 2 ? ArchiveRow{} : key_part<ArchiveRow>(row.key)) {
    case ArchiveRow::cut: return length == kCutBytes && decode<Cut>(row.value);
    case ArchiveRow::gap: return length == kGapBytes && row.value.size() == 2 * Stamp::kBytes;
    case ArchiveRow::index:
      return length >= IndexKey::kKeyOffset + Id::kBytes &&
             (IndexKey::of(row.key).row != ArchiveRow::undo ||
              length >= IndexKey::kKeyOffset + kGroupBytes);
    case ArchiveRow::pace: return decode<CutPace>(row.value).has_value();
    case ArchiveRow::chore: return length >= 2 * kCutBytes && row.value.size() <= kMaxKeyBytes;
    case ArchiveRow::undo:
      if (length < 1 + kGroupBytes + Stamp::kBytes) return false;
      return !undone_value(row.value) ||
             is_well_formed(Row{UndoKey::of(row.key).key, row.value.substr(1)});
  }
  return false;
}

}  // namespace

Archive::Archive(Buffer& rows, const Logs& logs, ChunkStore& chunks)
    : rows_(rows), logs_(logs), chunks_(chunks) {
  load();
}

void Archive::load() {
  const Bytes cuts = make_key(ArchiveRow::cut);
  rows_.scan(Table::history, cuts, end_of_prefix(cuts), [&](Row row) {
    cuts_[key_part<Stamp>(row.key, 1)] = decode_stored<Cut>(row.value);
    return true;
  });
  pace_ = saved_pace_ =
      rows_.load<CutPace>(Table::history, make_key(ArchiveRow::pace)).value_or(CutPace{});
  const Bytes beginnings = make_key(kVolume, Kind::beginning);
  rows_.scan(Table::record, beginnings, end_of_prefix(beginnings), [&](Row row) {
    replacing(row.key, std::nullopt);
    return true;
  });
}

void Archive::save() {
  if (std::exchange(saved_pace_, pace_) != pace_)
    rows_.put(Table::history, make_key(ArchiveRow::pace), encode(pace_));
}

bool Archive::adopt_row(Row row) {
  if (!is_well_formed_row(row)) return false;
  key_part<ArchiveRow>(row.key) == ArchiveRow::undo
      ? put_undo(Bytes(row.key), Bytes(row.value))
      : rows_.put(Table::history, Bytes(row.key), Bytes(row.value));
  return true;
}

bool Archive::has(const Stamp& cut) const {
  const auto found = cuts_.find(cut);
  return found != cuts_.end() && !found->second.is_dropped;
}

bool Archive::existed(const Cut& cut, Id id) const {
  const auto node = nodes_.find(id.incarnation);
  return node == nodes_.end() || includes(cut.retired, {node->second, id.number});
}

std::optional<Stamp> Archive::gap_at(Id map, const Stamp& cut, const Stamp& made) const {
  const auto found = cuts_.find(cut);
  if (found == cuts_.end() || !found->second.may_yield()) return std::nullopt;
  std::optional<Stamp> kept;
  const Bytes gaps = make_key(ArchiveRow::gap, map);
  rows_.scan(Table::history, make_key(gaps, cut), end_of_prefix(gaps), [&](Row row) {
    if (key_part<Stamp>(row.value) < cut && key_part<Stamp>(row.value, Stamp::kBytes) <= made)
      kept = key_part<Stamp>(row.value);
    return !kept;
  });
  return kept;
}

void Archive::retiring(const Stamp& stamp, const Change* change) {
  stamp_ = stamp;
  collected_through_.reset();
  if (const auto* collect = std::get_if<Collect>(change))
    collected_through_ = std::min(collect->through, stamp);
  if (const auto* order = std::get_if<Forget>(change)) forget(*order);
  const auto* snapshot = std::get_if<Snapshot>(change);
  if (snapshot == nullptr) return;
  if (snapshot->name.empty()) {
    pace_.is_demanded = true;
  } else if (!snapshot->deletes) {
    add_cut({.is_snapshot = true});
  } else if (rows_.get(Table::record,
                       make_key(snapshot_prefix(snapshot->name), *snapshot->deletes)) &&
             has(*snapshot->deletes)) {
    drop_cut(cuts_.find(*snapshot->deletes));
  }
}

void Archive::replacing(ByteView key, std::optional<ByteView> old) {
  const Kind kind = kind_of(key);
  if (kind == Kind::beginning) {
    nodes_[key_part<std::uint64_t>(key, kGroupBytes + sizeof(NodeId))] =
        key_part<NodeId>(key, kGroupBytes);
  }
  if (!is_kept(kind)) return;
  if (!collected_through_ && pace_.changed != stamp_) note_change();

  // Bytes that are collected were last seen when their file died, and no later cut should keep
  // them.
  const Stamp stamp = kind == Kind::extent ? collected_through_.value_or(stamp_) : stamp_;
  const auto later = cuts_.upper_bound(stamp);
  if (later == cuts_.begin()) return;
  const auto& [cut_stamp, cut] = *std::prev(later);
  if (!existed(cut, key_part<Id>(key)) || !could_be_read(kind, old)) return;
  if (rows_.first(Table::history, UndoKey{key, cut_stamp}.bytes(),
                  UndoKey{key, kEndOfTime}.bytes()))
    return;
  const UndoKey undo{key, stamp};
  put_undo(undo.bytes(), make_key(static_cast<std::uint8_t>(old.has_value()), old.value_or("")));
  rows_.put(Table::history, undo.index(), {});
}

void Archive::put_undo(Bytes key, Bytes value) {
  if (const std::optional<ByteView> old = undone_value(value)) {
    for_each_chunk({UndoKey::of(key).key, *old},
                   [&](const ChunkId& chunk) { chunks_.retain(chunk); });
  }
  rows_.put(Table::history, std::move(key), std::move(value));
}

void Archive::note_change() {
  const Stamp& last = pace_.changed;
  if (!fall_in_one(1s, last, stamp_)) pace_.cuts = 0;
  const bool stands_apart =
      last.node != stamp_.node || Duration(stamp_.time_ns - last.time_ns) >= kPause;
  if (pace_.cuts == 0 || pace_.is_demanded || (stands_apart && pace_.cuts < kMaxCutsPerSecond)) {
    const auto settings = rows_.load<Settings>(Table::record, make_key(kVolume, Kind::settings));
    // Before the first change there was no root.
    if (last && settings.value_or(Settings{}).history() > 0s)
      add_cut({.is_lasting = pace_.is_demanded || !fall_in_one(1min, last, stamp_),
               .is_demanded = pace_.is_demanded});
    ++pace_.cuts;
  }
  pace_ = {stamp_, pace_.cuts};
}

void Archive::add_cut(Cut cut) {
  cut.changed_ns = pace_.changed.time_ns;
  for (const auto& [node, log] : logs_.all()) {
    if (log.retired > 0) cut.retired.push_back({node, log.retired});
  }
  rows_.put(Table::history, make_key(ArchiveRow::cut, stamp_), encode(cut));
  cuts_[stamp_] = std::move(cut);
}

void Archive::drop_cut(Cuts::iterator cut) {
  cut->second.is_dropped = true;
  const Bytes key = make_key(ArchiveRow::cut, cut->first);
  rows_.put(Table::history, key, encode(cut->second));
  rows_.put(Table::history, make_key(ArchiveRow::chore, stamp_, key), {});
}

void Archive::forget(const Forget& forget) {
  for (const Gap& gap : forget.gaps) add_gap(gap);
  const auto drop = [&](const Stamp& after, const Stamp& through, bool spares_lasting) {
    for (auto cut = cuts_.upper_bound(after); cut != cuts_.end() && cut->first <= through; ++cut) {
      const Cut& state = cut->second;
      if (state.is_in_history() && state.kept_through <= through &&
          !(spares_lasting && state.is_lasting))
        drop_cut(cut);
    }
  };
  drop({}, forget.through, false);
  drop(forget.thin_after, forget.thin_through, true);
}

void Archive::add_gap(const Gap& gap) {
  if (!has(gap.kept) || gap.through >= stamp_) return;
  Cut& kept = cuts_.at(gap.kept);
  kept.is_lasting = true;
  kept.kept_through = std::max(kept.kept_through, gap.through);
  rows_.put(Table::history, make_key(ArchiveRow::cut, gap.kept), encode(kept));
  const Bytes gaps = make_key(ArchiveRow::gap, gap.map);
  const Bytes key = make_key(gaps, gap.through);
  if (const auto same = rows_.get(Table::history, key); same && key_part<Stamp>(*same) <= gap.kept)
    return;
  rows_.scan(Table::history, gaps, key, [&](Row shorter) {
    if (key_part<Stamp>(shorter.value) >= gap.kept) rows_.erase(Table::history, Bytes(shorter.key));
    return true;
  });
  rows_.put(Table::history, key, make_key(gap.kept, stamp_));
  rows_.put(Table::history, make_key(ArchiveRow::index, gap.through, Kind::extent, gaps), {});
  rows_.put(Table::history, make_key(ArchiveRow::chore, stamp_, key), {});
}

}  // namespace patchfs
