#include "tests/fuzz/strange.h"

#include "tests/fuzz/rig.h"
#include "tree/state.h"

namespace patchfs::fuzz {
namespace {

const std::uint64_t kStartNs = FakeClock().wall().seconds * std::nano::den;

// Only braces fix the order in which arguments are evaluated, so choices are made inside them.
class Inventor {
 public:
  Inventor(Input& input, const View& tree) : input_(input), tree_(tree) {
    tree.scan({}, {}, [&](Row row) {
      if (row.key.size() == kGroupBytes) ids_[kind_of(row.key)].push_back(key_part<Id>(row.key));
      return true;
    });
  }

  Change change() {
    switch (input_.below(16)) {
      case 0:
      case 1: return Create{place(), S_IFREG};
      case 2: return Create{place(), S_IFDIR};
      case 3:
        return Create{maybe(place()), input_.one_of<std::uint32_t>({S_IFLNK, S_IFDIR, S_IFIFO})};
      case 4:
      case 5: return write();
      case 6: return append();
      case 7:
      case 8: return unlink();
      case 9: return Rename{move()};
      case 10: return Rename{move(), maybe(unlink()), maybe(move())};
      case 11: return HardLink{id(Kind::inode), place()};
      case 12: return Tidy{{id(Kind::inode), id(Kind::version)}, unlink()};
      case 13: return Collect{{}, input_.flag() ? kEndOfTime : strange_stamp(input_)};
      case 14: return SetXattr{id(Kind::inode), name(), maybe(Bytes("value"))};
      default: return seldom();
    }
  }

  Marks marks() {
    Marks marks;
    while (input_.rarely()) advance(marks, {strange_node(input_), input_.number()});
    return marks;
  }

  Time time() { return {static_cast<std::int64_t>(input_.number()), input_.byte()}; }

 private:
  template <class T>
  std::optional<T> maybe(T value) {
    return input_.flag() ? std::optional(std::move(value)) : std::nullopt;
  }

  Change seldom() {
    if (input_.flag()) {
      return SetAttributes{id(Kind::inode), input_.byte(), {}, {}, maybe(time()), maybe(time())};
    }
    if (input_.flag()) return Settings{input_.number()};
    if (input_.flag()) return Acknowledge{static_cast<std::uint64_t>(strange_node(input_))};
    if (input_.flag()) return Remove{strange_node(input_), input_.flag()};
    Member other = member(input_.below(kMembers + 1));
    other.transport_key = member(input_.below(kMembers + 1)).transport_key;
    return other;
  }

  // Mostly of a row of that kind. Else of any kind, or of something that is yet to be made.
  Id id(Kind kind) {
    if (input_.rarely()) kind = input_.one_of({Kind::inode, Kind::link, Kind::version, Kind::body});
    const std::vector<Id>& ids = ids_[kind];
    if (ids.empty() || input_.rarely()) return {input_.below(3), input_.below(16)};
    return ids[input_.below(ids.size())];
  }

  Bytes name() {
    static const std::array kNames{
        volume_key().seal_name("a"),
        volume_key().seal_name("b"),
        volume_key().seal_name("a.conflict-node1-19700101-000000"),
        volume_key().seal_name(Bytes(kMaxNameBytes, '\x80')),
        volume_key().seal_name(""),
        volume_key().seal_name("lost"),
        Bytes(kSealedHeaderBytes, '\0'),
        Bytes(kMaxSealedNameBytes, '\xff'),
    };
    return kNames[input_.below(input_.rarely() ? kNames.size() : 2)];
  }

  Place place() { return {id(Kind::listing), name()}; }
  Move move() { return {id(Kind::link), place()}; }

  Saw saw(Id inode) {
    const Id version = input_.flag() ? id(Kind::version) : load<Inode>(tree_, inode).version;
    return {version, input_.flag() ? marks() : load<Version>(tree_, version).appends};
  }

  Extents extents(std::uint64_t at, bool dense) {
    Extents extents(input_.below(3));
    for (Extent& extent : extents) {
      extent.at = at + (dense ? 0 : input_.below(3));
      extent.length = static_cast<std::uint32_t>(input_.number() + 1);
      if (input_.rarely()) extent.skip = static_cast<std::uint32_t>(input_.number());
      if (input_.flag()) {
        static const Bytes kTiny = volume_key().seal("sixteen bytes...");
        extent.tiny = input_.rarely() ? "not sealed" : kTiny;
      } else {
        extent.chunk = volume_key().chunk_id(strange_content(input_));
      }
      at = extent.end();
    }
    return extents;
  }

  Write write() {
    Write write{id(Kind::inode), saw(write.inode), input_.number()};
    write.extents = extents(write.offset, false);
    write.length =
        write.extents.empty() ? input_.number() : write.extents.back().end() - write.offset;
    write.size = std::max(write.offset + write.length, input_.number());
    write.scattered = write.size % 2 == 1;
    if (write.size % 3 == 1) write.then = {.inode = write.inode, .permissions = input_.byte()};
    return write;
  }

  Append append() {
    const Id inode = id(Kind::inode);
    return {inode, saw(inode).version, extents(0, true)};
  }

  Unlink unlink() {
    const Id name = id(Kind::link);
    const auto link = load<Link>(tree_, name);
    Unlink unlink{name, input_.rarely() ? strange_stamp(input_) : link.stamp};
    if (link.is_directory() == input_.rarely()) unlink.saw = saw(link.inode);
    unlink.last = !input_.rarely();
    unlink.home = maybe(place());
    return unlink;
  }

  Input& input_;
  const View& tree_;
  std::map<Kind, std::vector<Id>> ids_;
};

}  // namespace

Patch strange_patch(Input& input, const View& tree, NodeId author, const Patch& last) {
  Inventor inventor(input, tree);
  Stamp stamp{last.stamp.epoch, std::max(last.stamp.time_ns, kStartNs) + 1 + input.below(4)};
  if (input.byte() == UINT8_MAX) stamp = strange_stamp(input);
  stamp.node = author;
  return {.id = {1 + input.below(2), last.id.number + 1},
          .stamp = stamp,
          .time = inventor.time(),
          .change = inventor.change()};
}

Stamp strange_stamp(Input& input) {
  return {input.rarely() ? static_cast<std::uint32_t>(input.number()) : 0,
          input.rarely() ? input.number() : kStartNs + input.byte(), strange_node(input)};
}

NodeId strange_node(Input& input) { return identity(input.below(kMembers + 1)).id(); }

Bytes strange_content(Input& input) {
  Bytes content(1024 >> input.below(3), 'x');
  return content;
}

}  // namespace patchfs::fuzz
