#include "sim/coverage.h"

#include <algorithm>

#include "core/units.h"

namespace patchfs::sim {
namespace {

using enum Act::Kind;  // They hide the C functions of the same names.

constexpr auto kNames = std::to_array<std::string_view>({
    "row 1: two rewrites",
    "row 2: save by rename",
    "row 3: two ranges",
    "row 4: two appends",
    "row 5: append, rewrite",
    "row 6: two creates",
    "row 7: same bytes",
    "row 8: two mkdirs",
    "row 9: create, mkdir",
    "row 10: edit, delete",
    "row 11: edit, rm -rf",
    "row 12: edit, rename",
    "row 13: renamed apart",
    "row 14: renamed together",
    "row 15: rename, delete",
    "row 16: crossed moves",
    "row 17: attributes",
    "row 18: link",
    "row 19: two deletes",
    "row 20: held open",
    "row 21: edit, vim",
    "partition",
    "one-way partition",
    "flapping link",
    "lost frame",
    "reordered frame",
    "delay",
    "sparse topology",
    "kill",
    "power loss",
    "patch lost in a crash",
    "commit cut short",
    "failed commit",
    "failed fsync",
    "crash after fsync",
    "full disk at a writer",
    "full disk at a receiver",
    "flipped bit",
    "lost segment",
    "read of missing bytes",
    "chunk repaired",
    "wrong clock",
    "new epoch",
    "late join",
    "crash while joining",
    "kernel cache withdrawn",
    "write to a deleted file",
    "scattered write",
    "write with attributes",
    "collection",
    "sequential run",
    "few neighbours",
    "several servers a site",
    "keyless server",
    "removal",
    "removal of a dead node",
    "concurrent removals",
    "patch left unsent",
    "rejoin",
    "file brought in by rejoin",
    "restored backup",
    "clone",
    "cache hit",
    "cache miss",
    "eviction",
    "full cache",
    "pin",
    "cache away too long",
    "lock",
    "token moved",
    "token forced",
    "snapshot",
    "unsettled snapshot",
    "state in history",
    "state yielded",
});
static_assert(kNames.size() == kConflictRows + kEvents);

bool is_edit(const Act& act) {
  return act.kind == rewrite || act.kind == poke || act.kind == append || act.kind == truncate ||
         act.kind == held_write;
}

// The row for two acts on one file, or zero.
std::size_t row_for_file(const Act& a, const Act& b) {
  if (a.kind == rewrite && b.kind == rewrite) return 1;
  if (a.kind == save && (b.kind == save || b.kind == rewrite)) return 2;
  if (a.kind == poke && b.kind == poke) return 3;
  if (a.kind == append && b.kind == append) return 4;
  if (a.kind == append && (b.kind == truncate || b.kind == rewrite)) return 5;
  if (is_edit(a) && b.kind == unlink) return 10;
  if (is_edit(a) && b.kind == rename) return 12;
  if (a.kind == rename && b.kind == rename && a.to != b.to) return 13;
  if (a.kind == rename && b.kind == unlink) return 15;
  if (a.kind == attribute && (b.kind == attribute || is_edit(b))) return 17;
  if (a.kind == link && (b.kind == unlink || is_edit(b))) return 18;
  if (a.kind == unlink && b.kind == unlink) return 19;
  if (a.kind == held_write && (b.kind == rewrite || b.kind == save)) return 20;
  if (is_edit(a) && b.kind == vim) return 21;
  return 0;
}

std::size_t row_for(const Act& a, const Act& b) {
  if (a.inode != 0 && a.inode == b.inode) return row_for_file(a, b);
  if (a.kind == create && b.kind == create && a.path == b.path) return 6;
  if (a.kind == mkdir && b.kind == mkdir && a.path == b.path) return 8;
  if (a.kind == create && b.kind == mkdir && a.path == b.path) return 9;
  if (b.kind == remove_tree && (a.kind == create || is_edit(a)) && is_under(a.path, b.path)) {
    return 11;
  }
  if (a.kind != rename || b.kind != rename) return 0;
  if (a.to == b.to) return 14;
  return is_under(directory_of(a.to), b.path) && is_under(directory_of(b.to), a.path) ? 16 : 0;
}

}  // namespace

void Coverage::add_races(std::span<const Act> acts) {
  for (std::size_t later = 0; later < acts.size(); ++later) {
    const Act& b = acts[later];
    for (const Act& a : acts.first(later)) {
      if (a.host == b.host || b.seen[a.host] > a.seen[a.host]) continue;
      if (const std::size_t row = std::max(row_for(a, b), row_for(b, a))) add_row(row);
    }
  }
}

void Coverage::add(const Coverage& other) {
  std::ranges::transform(counts_, other.counts_, counts_.begin(), std::plus{});
}

std::vector<std::string> Coverage::never_seen() const {
  std::vector<std::string> names;
  for (std::size_t at = 0; at < counts_.size(); ++at) {
    if (counts_[at] == 0) names.emplace_back(kNames[at]);
  }
  return names;
}

std::string Coverage::table() const {
  const auto cell = [&](std::size_t at) {
    return fmt::format("  {:26}{:>11}", kNames[at], format_count(counts_[at]));
  };
  std::string text;
  for (std::size_t at = 0; at < kEvents; ++at) {
    text += cell(kConflictRows + at) + (at < kConflictRows ? "    " + cell(at) : "") + '\n';
  }
  return text;
}

}  // namespace patchfs::sim
