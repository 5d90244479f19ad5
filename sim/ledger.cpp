#include "sim/ledger.h"

#include <algorithm>
#include <charconv>
#include <ranges>
#include <span>

#include "sim/violation.h"

namespace patchfs::sim {
namespace {

using Numbers = std::span<const std::uint32_t>;

bool starts_with(Numbers all, Numbers start) {
  return all.size() >= start.size() && std::ranges::equal(all.first(start.size()), start);
}

bool is_subsequence(Numbers some, Numbers all) {
  for (const std::uint32_t number : all) {
    if (!some.empty() && some.front() == number) some = some.subspan(1);
  }
  return some.empty();
}

}  // namespace

Bytes Ledger::make_record(ByteView payload) {
  records_.push_back({fmt::format("({}+{})", payload, records_.size())});
  return records_.back().bytes;
}

Ledger::Parsed Ledger::parse(ByteView bytes) const {
  Records records;
  while (bytes.ends_with(')')) {
    std::uint32_t number = UINT32_MAX;
    std::from_chars(bytes.begin() + (bytes.rfind('+') + 1), bytes.end(), number);
    if (number >= records_.size() || !bytes.ends_with(records_[number].bytes)) break;
    bytes.remove_suffix(records_[number].bytes.size());
    records.push_back(number);
  }
  std::ranges::reverse(records);
  return {bytes, std::move(records)};
}

Ledger::Deed& Ledger::add(Deed::Kind kind, const Author& author, ByteView bytes) {
  Parsed parsed = parse(bytes);
  Deed& deed =
      deeds_.emplace_back(Deed{kind, author, std::move(parsed.records), trace_.last_line()});
  by_stem_[Bytes(parsed.stem)].push_back(&deed);
  unacknowledged_[author.host].push_back(&deed);
  return deed;
}

void Ledger::created(const Author& author, ByteView bytes) {
  add(Deed::Kind::write, author, bytes);
}

void Ledger::replaced(const Author& author, ByteView seen, ByteView bytes) {
  deleted(author, seen);
  // A call that changes nothing need not make a patch.
  add(Deed::Kind::write, author, bytes).is_owed = bytes != seen;
}

void Ledger::appended(const Author& author, ByteView seen, ByteView record) {
  const Deed& deed = add(Deed::Kind::append, author, Bytes(seen).append(record));
  records_[deed.records.back()].deed = &deed;
}

void Ledger::deleted(const Author& author, ByteView seen) {
  add(Deed::Kind::destroy, author, seen);
}

void Ledger::passed_through(const Author& author, ByteView bytes) {
  add(Deed::Kind::write, author, bytes).is_owed = false;
}

void Ledger::flushed(std::size_t host, std::uint64_t patches) {
  for (Deed* deed : std::views::reverse(unacknowledged_[host])) {
    if (deed->last_patch) break;
    deed->last_patch = patches;
  }
}

void Ledger::acknowledged(std::size_t host) { unacknowledged_[host].clear(); }

void Ledger::crashed(std::size_t host, std::uint64_t patches) {
  for (Deed* deed : std::exchange(unacknowledged_[host], {})) {
    if (deed->last_patch.value_or(UINT64_MAX) <= patches) continue;
    deed->is_owed = false;
    deed->is_lost = deed->first_patch() > patches;
  }
}

void Ledger::cast_out(std::size_t host, std::uint64_t patches) {
  for (Deed& deed : deeds_) {
    if (deed.author.host == host) deed.is_unsent = deed.last_patch.value_or(UINT64_MAX) > patches;
  }
}

bool Ledger::is_unsent(ByteView bytes) const {
  return std::ranges::any_of(by_stem_.at(Bytes(parse(bytes).stem)), [](const Deed* deed) {
    return deed->is_unsent && deed->kind != Deed::Kind::destroy;
  });
}

bool Ledger::Deed::is_in(const Records& others) const {
  return kind == Kind::append ? std::ranges::count(others, records.back()) != 0
                              : starts_with(others, records);
}

bool Ledger::follows_from(const Deed& write, const Parsed& file) const {
  if (write.kind != Deed::Kind::write || write.is_lost || !write.is_in(file.records)) return false;
  const std::size_t base = write.records.size();
  const Numbers appends = Numbers(file.records).subspan(base);
  for (std::size_t at = 0; at < appends.size(); ++at) {
    const Deed* const append = records_[appends[at]].deed;
    if (!append || append->is_lost || std::ranges::count(appends, appends[at]) != 1) return false;
    // It was made on this very write, and lies after all the appends that its author saw.
    if (std::ranges::count(by_stem_.find(file.stem)->second, append) == 0) return false;
    if (append->records.size() <= base || !write.is_in(append->records)) return false;
    if (!is_subsequence(Numbers(append->records).subspan(base), appends.first(at + 1)))
      return false;
  }
  return true;
}

void Ledger::check_not_blend(ByteView bytes, std::string_view where) const {
  const Parsed file = parse(bytes);
  const auto kin = by_stem_.find(file.stem);
  if (kin == by_stem_.end() || std::ranges::none_of(kin->second, [&](const Deed* deed) {
        return follows_from(*deed, file);
      })) {
    throw Violation("blend", "{} holds {}, which no one wrote", where, quote(bytes));
  }
}

void Ledger::check_given_up(ByteView bytes, std::string_view where) const {
  Parsed file = parse(bytes);
  bool is_given_up = false;
  for (const Deed* deed : by_stem_.at(Bytes(file.stem))) {
    if (deed->kind != Deed::Kind::destroy || deed->is_lost) continue;
    is_given_up = true;
    for (const std::uint32_t record : deed->records) std::erase(file.records, record);
  }
  if (!is_given_up || !file.records.empty()) {
    throw Violation("loss", "writes to {} go nowhere, though no one deleted {}", where,
                    quote(bytes));
  }
}

bool Ledger::is_excused(const Deed& deed, const std::vector<Deed*>& kin, const Progress& shown) {
  return std::any_of(
      std::ranges::upper_bound(kin, deed.line, {}, &Deed::line), kin.end(), [&](const Deed* later) {
        const std::size_t host = deed.author.host;
        const bool could_see = deed.is_unsent || later->is_unsent || later->author.host == host ||
                               later->author.seen[host] >= deed.first_patch();
        return later->kind == Deed::Kind::destroy && !later->is_lost && could_see &&
               (later->is_unsent || later->first_patch() <= shown[later->author.host]) &&
               deed.is_in(later->records);
      });
}

void Ledger::check_nothing_lost(const Listing& listing, const Progress& shown) const {
  std::multimap<ByteView, Records> files;
  for (const auto& [path, entry] : listing) {
    if (!S_ISREG(entry.stat.mode) && !S_ISLNK(entry.stat.mode)) continue;
    check_not_blend(entry.bytes, word(path));
    Parsed file = parse(entry.bytes);
    files.emplace(file.stem, std::move(file.records));
  }
  for (const auto& [stem, kin] : by_stem_) {
    const auto [first, end] = files.equal_range(stem);
    for (const Deed* deed : kin) {
      if (deed->kind == Deed::Kind::destroy || !deed->is_owed) continue;
      const std::size_t host = deed->author.host;
      const bool is_shown = deed->is_unsent ? is_salvaged_[host]
                                            : deed->last_patch.value_or(UINT64_MAX) <= shown[host];
      if (!is_shown) continue;
      const auto holds_it = [&](const auto& file) { return deed->is_in(file.second); };
      if (std::any_of(first, end, holds_it) || is_excused(*deed, kin, shown)) continue;
      trace_.point_at(deed->line);
      throw Violation("loss", "no file holds what line {} wrote, and no one who saw it removed it",
                      deed->line);
    }
  }
}

}  // namespace patchfs::sim
