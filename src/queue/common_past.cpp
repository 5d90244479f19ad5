#include "queue/common_past.h"

#include <algorithm>

#include "tree/extents.h"

namespace patchfs {

CommonPast::CommonPast(const Side& one, const Side& other) {
  for (const auto& [node, log] : one.logs.all()) {
    if (const Log* theirs = other.logs.find(node)) {
      ends_[node] = {std::min(log.shown, theirs->shown), std::min(log.floor, theirs->floor)};
    }
  }
  cut_at_beginnings(one.tree, other.tree);
  cut_at_beginnings(other.tree, one.tree);
}

// Nothing is shared from the first patch of an incarnation that only one side knows.
void CommonPast::cut_at_beginnings(const View& tree, const View& other) {
  scan_group(tree, kVolume, Kind::beginning, [&](Row row) {
    const auto end = ends_.find(key_part<NodeId>(row.key, kGroupBytes));
    const auto beginning = decode_stored<Beginning>(row.value);
    if (end != ends_.end() && beginning.number <= end->second.number && !other.get(row.key)) {
      end->second = {beginning.number - 1, beginning.follows};
    }
    return true;
  });
}

bool CommonPast::doubt(const Side& copied, std::optional<std::uint64_t> superseded,
                       const Side& other) {
  const NodeId node = copied.logs.self();
  const std::uint64_t sure = copied.logs.own().passed;
  const std::uint64_t length = length_of(node);
  if (length <= sure) return false;
  const Log& theirs = *other.logs.find(node);
  const Stamp last = copied.logs.patch(node, length).stamp;
  const bool fits = length == theirs.shown ? last == theirs.floor : last < theirs.floor;
  if (fits &&
      !(superseded && other.tree.get(make_key(kVolume, Kind::beginning, node, *superseded))))
    return false;
  Stamp before = copied.logs.patch(node, sure + 1).stamp;
  --before.time_ns;
  ends_[node] = {sure, before};
  return true;
}

bool CommonPast::anticipate(const Side& ahead, const Side& behind) {
  bool is_any = false;
  for (auto& [node, end] : ends_) {
    const Log& ours = *ahead.logs.find(node);
    const Log& theirs = *behind.logs.find(node);
    if (node == ahead.logs.self() || theirs.removal || end.number != theirs.shown ||
        ours.shown <= end.number)
      continue;
    end = {ours.shown, ours.floor};
    is_any = true;
  }
  return is_any;
}

std::uint64_t CommonPast::length_of(NodeId node) const {
  const auto end = ends_.find(node);
  return end == ends_.end() ? 0 : end->second.number;
}

bool CommonPast::includes(const Stamp& stamp) const {
  const auto end = ends_.find(stamp.node);
  return !stamp || (end != ends_.end() && stamp <= end->second.stamp);
}

bool CommonPast::includes(const Version& version) const {
  return includes(version.stamp) && std::ranges::all_of(version.appends, [&](Mark mark) {
           return mark.number <= length_of(mark.node);
         });
}

bool CommonPast::includes_bytes(const View& tree, const Version& version) const {
  const auto is_common = [&](const Extent& extent) {
    return !extent.append || extent.append->number <= length_of(extent.append->node);
  };
  return includes(version) ||
         (includes(version.stamp) && std::ranges::all_of(content_of(tree, version), is_common));
}

}  // namespace patchfs
