#include "volume/tidier.h"

#include "tree/extents.h"

namespace patchfs {
namespace {

using namespace std::chrono_literals;

// The rest between passes grows with their length, so that many copies cost a bounded share of
// time.
constexpr Duration kRest = 500ms;
constexpr Duration kRestPerCopy = 400us;
constexpr Duration kRestPerRival = 100us;
constexpr std::uint64_t kDifferent = UINT64_MAX;

Bytes content_key(const Inode& inode, const Version& version) {
  Bytes key = make_key(inode.version, version.size);
  for (const Mark mark : version.appends) put(key, make_key(mark.node, mark.number));
  return key;
}

}  // namespace

std::optional<Instant> Tidier::tick() {
  const Instant now = parts_.clock.now();
  const Bytes group = make_key(kVolume, Kind::conflict);
  if (!cursor_) {
    if (!wanted_) return std::nullopt;
    if (now < next_pass_) return next_pass_;
    wanted_ = false;
    cursor_ = group;
    rest_ = kRest;
    compared_before_ = std::exchange(compared_, {});
  }
  std::optional<Id> copy;
  parts_.tree.scan(*cursor_, end_of_prefix(group), [&](Row row) {
    copy = key_part<Id>(row.key, kGroupBytes);
    return false;
  });
  if (!copy) {
    cursor_.reset();
    next_pass_ = now + rest_;
    return wanted_ ? std::optional(next_pass_) : std::nullopt;
  }
  if (examine(*copy)) {
    cursor_ = end_of_prefix(make_key(group, *copy));
    rest_ += kRestPerCopy;
  }
  return now;
}

std::optional<Tidier::Side> Tidier::closed_file(Id link) const {
  Side side{link, load<Link>(parts_.tree, link)};
  if (side.link.is_directory() || parts_.files.is_open(side.link.inode)) return std::nullopt;
  parts_.writer.flush(side.link.inode);
  side.inode = load<Inode>(parts_.tree, side.link.inode);
  side.version = load<Version>(parts_.tree, side.inode.version);
  return side;
}

// False if there is more to compare.
bool Tidier::examine(Id link) {
  const std::optional<Side> copy = closed_file(link);
  if (!copy || copy->inode.names != 1) return true;
  std::vector<Id> rivals = copies_at(parts_.tree, copy->link.place);
  if (const auto named = link_at(parts_.tree, copy->link.place))
    rivals.insert(rivals.begin(), *named);

  for (const Id rival : rivals) {
    rest_ += kRestPerRival;
    const std::optional<Side> winner = closed_file(rival);
    if (!winner || parts_.logs.heir_of(winner->version.stamp.node) != parts_.logs.self()) continue;
    if (winner->link.tag && winner->version.stamp <= copy->version.stamp) continue;
    const Likeness likeness = compare(*copy, *winner);
    if (likeness == Likeness::undecided) return false;
    if (likeness == Likeness::different) continue;
    parts_.writer.issue(
        Tidy{.winner = {winner->link.inode, winner->inode.version},
             .copy = {link, copy->link.stamp, saw_of(copy->inode, copy->version), true}});
    parts_.files.spoil(copy->link.inode);
    parts_.files.spoil(copy->link.place.directory);
    break;
  }
  return true;
}

Tidier::Likeness Tidier::compare(const Side& copy, const Side& winner) {
  const auto shape = [&](const Side& side) {
    return std::tuple(side.link.type, side.version.size, side.inode.device,
                      parts_.key.open(side.inode.target));
  };
  if (shape(copy) != shape(winner)) return Likeness::different;
  const Bytes pair =
      content_key(copy.inode, copy.version) + content_key(winner.inode, winner.version);
  const auto before = compared_before_.find(pair);
  std::uint64_t& offset =
      compared_.try_emplace(pair, before == compared_before_.end() ? 0 : before->second)
          .first->second;
  return compare_bytes(copy.version, winner.version, offset);
}

Tidier::Likeness Tidier::compare_bytes(const Version& one, const Version& other,
                                       std::uint64_t& offset) {
  if (offset == kDifferent) return Likeness::different;
  offset = std::min(next_data(parts_.tree, one, offset), next_data(parts_.tree, other, offset));
  const Result<Bytes> mine =
      parts_.reader.read(parts_.tree, one, offset, tuning_.compare_bytes).map(&Pieces::joined);
  const Result<Bytes> theirs =
      parts_.reader.read(parts_.tree, other, offset, tuning_.compare_bytes).map(&Pieces::joined);
  if (!mine || !theirs) return Likeness::different;  // For this pass.
  offset = *mine == *theirs ? offset + mine->size() : kDifferent;
  if (offset == kDifferent) return Likeness::different;
  return offset == one.size ? Likeness::same : Likeness::undecided;
}

}  // namespace patchfs
