#include "chunks/segment_ledger.h"

namespace patchfs {

using namespace chunk_rows;

SegmentLedger::SegmentLedger(Buffer& rows) : rows_(rows) {
  const Bytes prefix = make_key(Tag::fill);
  rows.scan(Table::segments, prefix, end_of_prefix(prefix), [&](Row row) {
    SegmentId segment{};
    Account account;
    parse(row.key.substr(prefix.size()), segment);
    parse(row.value, account.fill.size_bytes, account.fill.placed_bytes);
    account.forgotten_bytes = number_in(rows.get(Table::segments, forgotten_key(segment)));
    insert(segment, account);
    return true;
  });
}

const SegmentLedger::Account& SegmentLedger::account(SegmentId segment) const {
  const auto found = accounts_.find(segment);
  if (found == accounts_.end()) throw StoreDamaged("a chunk lies in a segment that has no row");
  return found->second;
}

std::optional<SegmentId> SegmentLedger::newest() const {
  if (accounts_.empty()) return std::nullopt;
  return accounts_.rbegin()->first;
}

void SegmentLedger::note_fill(SegmentId segment, SegmentFill fill) {
  Account changed = extract(segment);
  changed.fill = fill;
  insert(segment, changed);
}

void SegmentLedger::condemn(SegmentId segment) {
  Account changed = extract(segment);
  changed.is_condemned = true;
  insert(segment, changed);
}

std::optional<SegmentId> SegmentLedger::first_after(SegmentId segment) const {
  const auto next = accounts_.upper_bound(segment);
  return next == accounts_.end() ? std::nullopt : std::optional(next->first);
}

void SegmentLedger::forget_bytes(SegmentId segment, std::uint64_t bytes) {
  Account changed = extract(segment);
  changed.forgotten_bytes += bytes;
  insert(segment, changed);
  rows_.put(Table::segments, forgotten_key(segment), make_key(changed.forgotten_bytes));
}

void SegmentLedger::count_dead_tail(SegmentId segment, std::uint64_t size_bytes) {
  SegmentFill fill = account(segment).fill;
  if (size_bytes <= fill.size_bytes) return;
  fill.size_bytes = size_bytes;
  note_fill(segment, fill);
  rows_.put(Table::segments, fill_key(segment), value_of(fill));
}

void SegmentLedger::erase(SegmentId segment) {
  extract(segment);
  rows_.erase(Table::segments, fill_key(segment));
  rows_.erase(Table::segments, forgotten_key(segment));
}

void SegmentLedger::insert(SegmentId segment, const Account& account) {
  if (account.forgotten_bytes > account.fill.placed_bytes ||
      kSegmentHeaderBytes + account.fill.placed_bytes > account.fill.size_bytes) {
    throw StoreDamaged("a segment's sizes do not add up");
  }
  accounts_.emplace(segment, account);
  if (account.is_wasteful()) {
    wasteful_.emplace(account.live_bytes(), segment);
    doomed_bytes_ += account.dead_bytes();
  }
  stored_bytes_ += account.fill.size_bytes;
  dead_bytes_ += account.dead_bytes();
}

SegmentLedger::Account SegmentLedger::extract(SegmentId segment) {
  const auto found = accounts_.extract(segment);
  if (!found) return {};
  const Account& old = found.mapped();
  if (wasteful_.erase({old.live_bytes(), segment}) > 0) doomed_bytes_ -= old.dead_bytes();
  stored_bytes_ -= old.fill.size_bytes;
  dead_bytes_ -= old.dead_bytes();
  return old;
}

}  // namespace patchfs
