#include "tree/patch.h"

#include <sys/stat.h>

#include <algorithm>

#include "crypto/volume_key.h"

namespace patchfs {
namespace {

constexpr std::size_t kMaxLabelBytes = 63;
constexpr std::size_t kMaxAddressBytes = 300;
// A copy repeats tiny payloads in its own patch, which must stay within kMaxPatchBytes.
constexpr std::size_t kMaxTinyBytes = 512;

bool is_valid(Time time) { return time.nanoseconds < std::nano::den; }

bool is_valid(const Place& place) { return is_sealed_name(place.name); }

bool is_valid(const Marks& marks) {
  return std::ranges::adjacent_find(marks, std::greater_equal{}, &Mark::node) == marks.end();
}

bool is_valid(const Saw& saw) { return is_valid(saw.appends); }

bool is_valid(const Unlink& unlink);
bool is_valid(const SetAttributes& set);
bool is_valid(const Move& move) { return is_valid(move.to); }

template <class T>
bool is_valid(const std::optional<T>& part) {
  return !part || is_valid(*part);
}

// Whether they are in order within [from, until), and if `dense`, start there and leave no hole.
bool are_valid(const Extents& extents, std::uint64_t from, std::uint64_t until, bool dense) {
  for (const Extent& extent : extents) {
    if (dense ? extent.at != from : extent.at < from) return false;
    if (extent.at > until || extent.length == 0 || extent.length > until - extent.at) return false;
    if (extent.skip > UINT32_MAX - extent.length) return false;
    if (extent.append || extent.chunk.has_value() != extent.tiny.empty()) return false;
    if (extent.tiny.size() > kMaxTinyBytes) return false;
    from = extent.end();
  }
  return true;
}

bool is_valid(const Create& create) {
  return is_valid_mode(create.mode) && is_valid(create.atime) && is_valid(create.mtime) &&
         create.size <= (S_ISREG(create.mode) ? kMaxFileBytes : 0) &&
         are_valid(create.extents, 0, create.size, false) &&
         (create.place ? is_valid(*create.place) : S_ISDIR(create.mode));
}

bool is_valid(const Write& write) {
  return is_valid(write.saw) && is_valid(write.then) && is_valid(write.mtime) &&
         write.size <= kMaxFileBytes && write.offset <= write.size &&
         write.length <= write.size - write.offset &&
         are_valid(write.extents, write.offset, write.offset + write.length, false);
}

bool is_valid(const Append& append) { return are_valid(append.extents, 0, kMaxFileBytes, true); }

bool is_valid(const Unlink& unlink) { return is_valid(unlink.saw) && is_valid(unlink.home); }

bool is_valid(const Rename& rename) {
  return is_valid(rename.move) && is_valid(rename.target) && is_valid(rename.swap);
}

bool is_valid(const HardLink& link) { return is_valid(link.place); }

bool is_valid(const SetAttributes& set) {
  return set.permissions.value_or(0) <= ALLPERMS && is_valid(set.atime) && is_valid(set.mtime);
}

bool is_valid(const SetXattr& set) { return is_sealed_name(set.name); }

bool is_valid(const Tidy& tidy) {
  return tidy.winner.extents.empty() && tidy.copy.saw && is_valid(tidy.copy);
}

bool is_valid(const Collect& collect) { return collect.after < collect.through; }

bool is_valid(const Settings& settings) { return settings.recoveries.size() <= 1; }
bool is_valid(const Remove& /*remove*/) { return true; }
bool is_valid(const Acknowledge& /*acknowledge*/) { return true; }
bool is_valid(const Forget& /*forget*/) { return true; }
bool is_valid(const MoveToken& token) { return token.move <= TokenMove::give_created; }

bool is_valid(const Snapshot& snapshot) {
  return snapshot.name.empty() ? !snapshot.deletes : is_sealed_name(snapshot.name);
}

}  // namespace

std::int64_t Tag::second() const {
  constexpr std::int64_t kEndOf9999 = 253402300799;
  return std::clamp<std::int64_t>(time.seconds, 0, kEndOf9999);
}

std::chrono::seconds Settings::history() const {
  constexpr std::chrono::seconds kDefault = std::chrono::hours(24);
  constexpr std::chrono::seconds kLongest = std::chrono::years(100);
  return std::chrono::seconds(
      std::min<std::uint64_t>(history_seconds.value_or(kDefault.count()), kLongest.count()));
}

void advance(Marks& marks, Mark to) {
  const auto mark = std::ranges::lower_bound(marks, to.node, {}, &Mark::node);
  if (mark == marks.end() || mark->node != to.node) {
    marks.insert(mark, to);
  } else {
    mark->number = std::max(mark->number, to.number);
  }
}

bool includes(const Marks& marks, Mark mark) {
  const auto found = std::ranges::lower_bound(marks, mark.node, {}, &Mark::node);
  return found != marks.end() && found->node == mark.node && found->number >= mark.number;
}

bool is_well_formed(const Patch& patch) {
  // The last epoch and the last nanosecond would leave no later stamp.
  const bool leaves_room =
      patch.stamp.epoch < INT32_MAX && patch.stamp.time_ns < UINT64_MAX / 4 * 3;
  return patch.id.incarnation != 0 && leaves_room && is_valid(patch.time) &&
         is_valid(patch.needs) &&
         std::visit([](const auto& change) { return is_valid(change); }, patch.change);
}

bool is_valid(const Member& member) {
  return is_valid_label(member.name) && is_valid_label(member.site) &&
         member.address.size() <= kMaxAddressBytes && !(member.keyless && member.cache);
}

bool is_valid_mode(std::uint32_t mode) {
  constexpr std::array<std::uint32_t, 7> kTypes{S_IFREG, S_IFDIR,  S_IFLNK, S_IFIFO,
                                                S_IFCHR, S_IFSOCK, S_IFBLK};
  return std::ranges::count(kTypes, mode & ~ALLPERMS) == 1;
}

bool is_sealed_name(ByteView name) {
  return name.size() >= kSealedHeaderBytes && name.size() <= kMaxSealedNameBytes;
}

bool is_valid_label(std::string_view label) {
  const auto is_banned = [](unsigned char byte) {
    return byte < ' ' || byte == '\x7f' || byte == '/';
  };
  return !label.empty() && label.size() <= kMaxLabelBytes && std::ranges::none_of(label, is_banned);
}

std::span<const Extent> extents_of(const Patch& patch) {
  if (const auto* create = std::get_if<Create>(&patch.change)) return create->extents;
  if (const auto* write = std::get_if<Write>(&patch.change)) return write->extents;
  if (const auto* append = std::get_if<Append>(&patch.change)) return append->extents;
  return {};
}

std::vector<Stretch> stretches_of(const Write& write) {
  if (!write.scattered) return {{write.offset, write.offset + write.length}};
  std::vector<Stretch> stretches;
  for (const Extent& extent : write.extents) {
    if (stretches.empty() || stretches.back().until != extent.at) stretches.push_back({extent.at});
    stretches.back().until = extent.end();
  }
  return stretches;
}

const SetAttributes* attributes_of(const Patch& patch) {
  if (const auto* write = std::get_if<Write>(&patch.change))
    return write->then ? &*write->then : nullptr;
  return std::get_if<SetAttributes>(&patch.change);
}

}  // namespace patchfs
