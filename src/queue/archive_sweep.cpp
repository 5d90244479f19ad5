// The half of Archive that lets go.
#include <algorithm>

#include "queue/archive.h"

namespace patchfs {
namespace {

constexpr std::size_t kSliceRows = 32;  // Each dirties a page, and the disk may be full.
constexpr std::size_t kSubjectOffset = 1 + Stamp::kBytes;  // In a chore's key.

}  // namespace

bool Archive::has_chores() const {
  const Bytes chores = make_key(ArchiveRow::chore);
  return rows_.first(Table::history, chores, end_of_prefix(chores)).has_value();
}

bool Archive::sweep(const Stamp& horizon) {
  horizon_ = horizon;
  const auto row = rows_.first(Table::history, make_key(ArchiveRow::chore),
                               end_of_prefix(make_key(ArchiveRow::chore, horizon)));
  if (!row) return false;
  Bytes chore(row->key);
  const Bytes from(row->value);
  Bytes next = key_part<ArchiveRow>(chore, kSubjectOffset) == ArchiveRow::cut
                   ? sweep_cut(key_part<Stamp>(chore, kSubjectOffset + 1), from)
                   : sweep_map(key_part<Id>(chore, kSubjectOffset + 1), from);
  next.empty() ? rows_.erase(Table::history, std::move(chore))
               : rows_.put(Table::history, std::move(chore), std::move(next));
  return true;
}

Bytes Archive::sweep_range(ByteView from, ByteView until, absl::FunctionRef<void(ByteView)> visit) {
  Bytes next(from);
  for (std::size_t count = 0; count < kSliceRows; ++count) {
    const std::optional<Row> row = rows_.first(Table::history, next, until);
    if (!row) return {};
    const Bytes key(row->key);
    visit(key);
    next = just_after(key);
  }
  return next;
}

// What the cut needed beyond the next one, that one needs too.
Bytes Archive::sweep_cut(const Stamp& cut, ByteView from) {
  if (cuts_.erase(cut) > 0) rows_.erase(Table::history, make_key(ArchiveRow::cut, cut));
  const auto next = cuts_.upper_bound(cut);
  return sweep_range(std::max(Bytes(from), make_key(ArchiveRow::index, cut)),
                     make_key(ArchiveRow::index, next == cuts_.end() ? kEndOfTime : next->first),
                     [&](ByteView key) {
                       const IndexKey index = IndexKey::of(key);
                       index.row == ArchiveRow::undo ? review({index.key, index.stamp})
                                                     : review_gap(key);
                     });
}

Bytes Archive::sweep_map(Id map, ByteView from) {
  const Bytes extents = make_key(ArchiveRow::undo, map, Kind::extent);
  return sweep_range(std::max(Bytes(from), extents), end_of_prefix(extents),
                     [&](ByteView key) { review(UndoKey::of(key)); });
}

bool Archive::is_needed(const UndoKey& undo) const {
  const auto id = key_part<Id>(undo.key);
  std::optional<Stamp> kept;  // Before the gap that the search is in.
  for (auto cut = std::make_reverse_iterator(cuts_.upper_bound(undo.stamp)); cut != cuts_.rend();
       ++cut) {
    const auto& [stamp, state] = *cut;
    if (!existed(state, id)) return false;
    if (kind_of(undo.key) == Kind::extent && state.may_yield()) {
      if (!kept || stamp <= *kept) kept = gap_at(id, stamp, horizon_);
      if (kept) continue;
    }
    return !rows_.first(Table::history, UndoKey{undo.key, stamp}.bytes(), undo.bytes());
  }
  return false;
}

void Archive::review(const UndoKey& undo) {
  if (is_needed(undo)) return;
  const Bytes row(rows_.get(Table::history, undo.bytes()).value_or(""));
  if (const std::optional<ByteView> old = undone_value(row))
    for_each_chunk({undo.key, *old}, [&](const ChunkId& chunk) { chunks_.release(chunk); });
  rows_.erase(Table::history, undo.bytes());
  rows_.erase(Table::history, undo.index());
}

void Archive::review_gap(ByteView index_key) {
  const IndexKey index = IndexKey::of(index_key);
  Bytes key = make_key(ArchiveRow::gap, key_part<Id>(index.key), index.stamp);
  if (const std::optional<ByteView> gap = rows_.get(Table::history, key)) {
    for (auto cut = cuts_.upper_bound(key_part<Stamp>(*gap));
         cut != cuts_.end() && cut->first <= index.stamp; ++cut) {
      if (cut->second.may_yield()) return;
    }
  }
  rows_.erase(Table::history, std::move(key));
  rows_.erase(Table::history, Bytes(index_key));
}

}  // namespace patchfs
