#include "tree/extents.h"

#include <absl/container/flat_hash_set.h>

#include <algorithm>
#include <array>

namespace patchfs {
namespace {

Bytes extent_key(Id map, std::uint64_t end) { return make_key(map, Kind::extent, end); }

Extents overlapping(const View& tree, Id map, std::uint64_t from, std::uint64_t until) {
  Extents extents;
  scan_extents(tree, map, from, until, [&](const Extent& extent) {
    extents.push_back(extent);
    return true;
  });
  return extents;
}

}  // namespace

Extent clipped(Extent extent, std::uint64_t from, std::uint64_t until) {
  const std::uint64_t at = std::max(extent.at, from);
  extent.length = static_cast<std::uint32_t>(std::min(extent.end(), until) - at);
  extent.skip += static_cast<std::uint32_t>(at - extent.at);
  extent.at = at;
  return extent;
}

std::uint64_t total_length(std::span<const Extent> extents) {
  std::uint64_t total = 0;
  for (const Extent& extent : extents) total += extent.length;
  return total;
}

void scan_extents(const View& tree, Id map, std::uint64_t from, std::uint64_t until,
                  absl::FunctionRef<bool(const Extent&)> visit) {
  if (from >= until) return;
  tree.scan(extent_key(map, from + 1), extent_key(map, UINT64_MAX), [&](Row row) {
    const auto extent = decode_stored<Extent>(row.value);
    return extent.at < until && visit(extent) && extent.end() < until;
  });
}

Extents read_extents(const View& tree, Id map, std::uint64_t from, std::uint64_t until) {
  Extents extents = overlapping(tree, map, from, until);
  for (Extent& extent : extents) {
    extent = clipped(std::move(extent), from, until);
    from = extent.end();  // A peer's colliding ids may have made them overlap.
  }
  return extents;
}

std::uint64_t next_data(const View& tree, const Version& version, std::uint64_t offset) {
  std::uint64_t found = version.size;
  scan_extents(tree, version.map, offset, version.size, [&](const Extent& extent) {
    found = std::max(extent.at, offset);
    return false;
  });
  return found;
}

std::uint64_t next_hole(const View& tree, const Version& version, std::uint64_t offset) {
  if (version.filled == version.size) return version.size;
  scan_extents(tree, version.map, offset, version.size, [&](const Extent& extent) {
    if (extent.at > offset) return false;
    offset = extent.end();
    return true;
  });
  return offset;
}

Extents remove_extents(Transaction& tree, Id map, std::uint64_t from, std::uint64_t until) {
  Extents extents = overlapping(tree, map, from, until);
  for (Extent& extent : extents) {
    tree.erase(extent_key(map, extent.end()));
    if (extent.at < from) add_extents(tree, map, std::array{clipped(extent, 0, from)});
    if (extent.end() > until)
      add_extents(tree, map, std::array{clipped(extent, until, UINT64_MAX)});
    extent = clipped(std::move(extent), from, until);
  }
  return extents;
}

Extents remove_extents(Transaction& tree, Id map, std::span<const Stretch> stretches) {
  Extents removed;
  for (const auto& [from, until] : stretches)
    std::ranges::move(remove_extents(tree, map, from, until), std::back_inserter(removed));
  return removed;
}

void add_extents(Transaction& tree, Id map, std::span<const Extent> extents) {
  for (const Extent& extent : extents) tree.put(extent_key(map, extent.end()), encode(extent));
}

Extents content_of(const View& tree, const Version& version) {
  // Go forward to the version that has the map.
  std::vector<Replaced> undos;
  std::vector<std::uint64_t> shared_sizes;
  absl::flat_hash_set<Id> passed;
  Version holder = version;
  while (holder.replaced && !holder.has_map() && passed.insert(holder.replaced->by).second) {
    const std::uint64_t size = holder.size;
    undos.push_back(*std::move(holder.replaced));
    holder = load<Version>(tree, undos.back().by);
    shared_sizes.push_back(std::min(size, holder.base_size));
  }
  Extents extents = read_extents(tree, holder.map, 0, holder.size);
  if (undos.empty()) return extents;

  // Then undo each write on the way back.
  MemoryTree scratch;
  const Id map;
  add_extents(scratch, map, extents);
  for (; !undos.empty(); undos.pop_back(), shared_sizes.pop_back()) {
    const Replaced& undo = undos.back();
    remove_extents(scratch, map, shared_sizes.back(), UINT64_MAX);
    remove_extents(scratch, map, undo.written);
    add_extents(scratch, map, undo.extents);
  }
  return read_extents(scratch, map, 0, version.size);
}

Extents content_as_seen(const View& tree, const Version& version, const Marks& seen) {
  Extents extents;
  std::uint64_t end = version.base_size;
  for (Extent& extent : content_of(tree, version)) {
    // Below the base size, a mark is left over from an earlier version.
    if (extent.at >= version.base_size) {
      if (!includes(seen, extent.append.value_or(Mark{}))) continue;
      extent.at = std::exchange(end, end + extent.length);
    }
    extents.push_back(std::move(extent));
  }
  return extents;
}

Write copy_of(const View& tree, const Version& version, std::uint64_t from, std::uint64_t length,
              std::uint64_t to) {
  // Keeps a patch within kMaxPatchBytes, even if all its extents are tiny payloads.
  constexpr std::size_t kMaxCopiedExtents = 2048;
  Write write{.offset = to, .length = length};
  scan_extents(tree, version.map, from, from + length, [&](const Extent& whole) {
    // A patch must be well-formed, even if a peer's colliding ids have made extents overlap.
    const std::uint64_t done = write.extents.empty() ? 0 : write.extents.back().end() - to;
    Extent& extent = write.extents.emplace_back(clipped(whole, from + done, from + length));
    extent.at = extent.at - from + to;
    extent.append.reset();
    if (write.extents.size() == kMaxCopiedExtents) write.length = extent.end() - to;
    return write.extents.size() < kMaxCopiedExtents;
  });
  return write;
}

}  // namespace patchfs
