#include "queue/past.h"

#include <algorithm>

namespace patchfs {
namespace {

Stamp just_later(const Stamp& stamp) { return {stamp.epoch, stamp.time_ns + 1}; }

// The earliest by its time, since a wrong clock may have left later times in an earlier epoch.
std::optional<Stamp> first_queued_after(const Rows& rows, std::uint64_t time_ns) {
  std::optional<Stamp> first;
  for (auto row = rows.first(Table::queue, {}, {}); row;) {
    const auto epoch = key_part<std::uint32_t>(row->key);
    if (const auto later =
            rows.first(Table::queue, make_key(epoch, time_ns + 1), make_key(epoch + 1))) {
      const auto stamp = key_part<Stamp>(later->key);
      if (!first || stamp.time_ns < first->time_ns) first = stamp;
    }
    row = rows.first(Table::queue, make_key(epoch + 1), {});
  }
  return first;
}

}  // namespace

bool is_readable(const Queue& queue, const Stamp& moment) {
  return moment > queue.state().record.settled || queue.archive().has(moment);
}

Time time_of(const Stamp& stamp) {
  return {static_cast<std::int64_t>(stamp.time_ns / std::nano::den),
          static_cast<std::uint32_t>(stamp.time_ns % std::nano::den)};
}

Stamp present_moment(const Queue& queue) { return just_later(queue.state().highest); }

std::optional<Stamp> moment_at(const Queue& queue, Time time) {
  if (time.seconds < 0 || time.seconds >= INT64_MAX / std::nano::den) return std::nullopt;
  const std::uint64_t time_ns = time.seconds * std::nano::den + time.nanoseconds;
  const Archive& archive = queue.archive();
  if (archive.last_change().time_ns <= time_ns)
    return first_queued_after(archive.rows(), time_ns).value_or(present_moment(queue));

  std::optional<Stamp> best;
  std::uint64_t best_ns = 0;
  bool is_in_reach = false;  // A snapshot alone says nothing of the times after it.
  for (const auto& [stamp, cut] : archive.cuts()) {
    if (cut.is_dropped || cut.changed_ns > time_ns) continue;
    is_in_reach |= !cut.is_snapshot || time_ns <= stamp.time_ns;
    // Of two that are one state, the one without gaps.
    if (cut.changed_ns < best_ns || (best && cut.changed_ns == best_ns && cut.may_yield()))
      continue;
    best = stamp;
    best_ns = cut.changed_ns;
  }
  return is_in_reach ? best : std::nullopt;
}

Stamp moment_after(const Queue& queue, const Stamp& stamp) {
  const Archive::Cuts& cuts = queue.archive().cuts();
  const auto cut = std::find_if(cuts.upper_bound(stamp), cuts.end(),
                                [](const auto& each) { return !each.second.is_dropped; });
  return cut != cuts.end() ? cut->first : just_later(std::max(stamp, queue.state().record.settled));
}

std::optional<ByteView> Past::get(ByteView key) const {
  if (moment_ > settled()) return OverlaidTree(rows(), settled(), moment_).get(key);
  const auto undo =
      rows().first(Table::history, UndoKey{key, moment_}.bytes(), UndoKey{key, kEndOfTime}.bytes());
  return undo ? undone_value(undo->value) : rows().get(Table::record, key);
}

void Past::scan(ByteView from, ByteView until, absl::FunctionRef<bool(Row)> visit) const {
  if (moment_ > settled()) return OverlaidTree(rows(), settled(), moment_).scan(from, until, visit);
  const Bytes end =
      until.empty() ? end_of_prefix(make_key(ArchiveRow::undo)) : make_key(ArchiveRow::undo, until);
  bool more = true;
  for (Bytes next(from); more;) {
    const auto undo = rows().first(Table::history, make_key(ArchiveRow::undo, next), end);
    const ByteView key = undo ? UndoKey::of(undo->key).key : until;
    rows().scan(Table::record, next, key, [&](Row row) { return more = visit(row); });
    if (!undo || !more) return;
    if (const std::optional<ByteView> value = get(key)) more = visit({key, *value});
    next = end_of_prefix(key);
  }
}

std::vector<Stamp> Past::changes_to(ByteView key) const {
  std::vector<Stamp> stamps;
  rows().scan(Table::history, UndoKey{key, moment_}.bytes(), UndoKey{key, kEndOfTime}.bytes(),
              [&](Row row) {
                stamps.push_back(UndoKey::of(row.key).stamp);
                return true;
              });
  for_each_writer(rows(), key, [&](const Stamp& stamp) {
    if (stamp >= moment_) stamps.push_back(stamp);
  });
  std::ranges::sort(stamps);
  return stamps;
}

std::optional<Stamp> Past::gap_for(const Inode& inode) const {
  if (!S_ISREG(inode.mode)) return std::nullopt;
  // In a gap the map shows later extents, even where the file had only holes.
  const auto version = load<Version>(*this, inode.version);
  return version.size == 0 ? std::nullopt : queue_->archive().gap_at(version.map, moment_);
}

std::optional<Past::Relic> Past::intact(const Link& link) const {
  auto inode = load<Inode>(*this, link.inode);
  const std::optional<Stamp> kept = gap_for(inode);
  if (!kept) return Relic{*this, link.inode, std::move(inode)};

  const Archive& archive = queue_->archive();
  if (!archive.has(*kept) || !archive.existed(archive.cuts().at(*kept), link.place.directory))
    return std::nullopt;
  const Past earlier(*queue_, *kept);
  const std::optional<Id> id = link.tag ? std::nullopt : link_at(earlier, link.place);
  const Link former = id ? load<Link>(earlier, *id) : Link{};
  return S_ISREG(former.type) ? earlier.intact(former) : std::nullopt;
}

}  // namespace patchfs
