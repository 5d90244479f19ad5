#include "sim/patch_text.h"

namespace patchfs::sim {
namespace {

constexpr int kDroppedBits = 48;

std::string text(Id id) {
  return fmt::format("{:04x}.{}", id.incarnation >> kDroppedBits, id.number % 100'000);
}

std::string text(NodeId node) {
  return fmt::format("{:04x}", static_cast<std::uint64_t>(node) >> kDroppedBits);
}

std::string text(const Stamp& stamp) {
  return fmt::format("{}:{}:{}", stamp.epoch, stamp.time_ns, text(stamp.node));
}

std::string text(const Place& place) {
  return fmt::format("{}/{}", text(place.directory), hex(ByteView(place.name).substr(1, 2)));
}

std::string text(const Saw& saw) {
  std::string all = text(saw.version);
  for (const Mark mark : saw.appends) all += fmt::format("+{}#{}", text(mark.node), mark.number);
  return all;
}

std::string text(const Create& create) {
  return fmt::format("create {:o} at {}", create.mode, create.place ? text(*create.place) : "/");
}

std::string text(const Write& write) {
  return fmt::format("write {} on {}: {}{} bytes at {}, size {}{}", text(write.inode),
                     text(write.saw), write.scattered ? "parts of " : "", write.length,
                     write.offset, write.size, write.then ? ", and attributes" : "");
}

std::string text(const Append& append) {
  return fmt::format("append {} on {}: {} bytes", text(append.inode), text(append.version),
                     append.extents.empty() ? 0 : append.extents.back().end());
}

std::string text(const Unlink& unlink) {
  return fmt::format("unlink {}{}{}{}", text(unlink.link), unlink.last ? ", the last name" : "",
                     unlink.saw ? ", saw " + text(*unlink.saw) : "",
                     unlink.home ? ", home " + text(*unlink.home) : "");
}

std::string text(const Move& move) {
  return fmt::format("move {} to {}", text(move.link), text(move.to));
}

std::string text(const Rename& rename) {
  return text(rename.move) + (rename.target ? "; " + text(*rename.target) : "") +
         (rename.swap ? "; " + text(*rename.swap) : "");
}

std::string text(const HardLink& link) {
  return fmt::format("link {} at {}", text(link.inode), text(link.place));
}

std::string text(const Tidy& tidy) {
  return fmt::format("tidy: {}; {}", text(tidy.winner), text(tidy.copy));
}

std::string text(const SetAttributes& set) { return "set attributes of " + text(set.inode); }
std::string text(const SetXattr& set) { return "set an xattr of " + text(set.inode); }
std::string text(const Collect& collect) { return "collect through " + text(collect.through); }
std::string text(const Member& member) { return "member " + member.name; }
std::string text(const Remove& remove) {
  return (remove.notice ? "notice to " : "remove ") + text(remove.node);
}
std::string text(const Acknowledge& /*acknowledge*/) { return "acknowledge"; }
std::string text(const Settings& /*settings*/) { return "settings"; }
std::string text(const Snapshot& snapshot) {
  return snapshot.deletes ? "delete a snapshot" : "snapshot";
}
std::string text(const Forget& forget) {
  return fmt::format("forget through {}, with {} gaps", text(forget.through), forget.gaps.size());
}

std::string text(const MoveToken& token) {
  constexpr std::array kMoves{"ask for", "give", "take", "give all created with"};
  return fmt::format("{} the token of {}, to {}", kMoves.at(static_cast<std::size_t>(token.move)),
                     text(token.inode), text(token.to));
}

}  // namespace

std::string describe(const Patch& patch) {
  return fmt::format("patch {} [{}] {}", text(patch.id), text(patch.stamp),
                     std::visit([](const auto& change) { return text(change); }, patch.change));
}

}  // namespace patchfs::sim
