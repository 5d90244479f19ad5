#include "volume/spelling.h"

#include <algorithm>
#include <ctime>
#include <set>

#include "volume/types.h"

namespace patchfs {
namespace {

constexpr ByteView kMarker = ".conflict-";
constexpr ByteView kNameless = "lost";  // For a copy of a file of which nothing else is left.
constexpr std::size_t kMaxExtensionBytes = 16;
constexpr std::size_t kMaxCharacterBytes = 4;

constexpr const char* kDateFormat = "%Y%m%d-%H%M%S";
constexpr std::size_t kDateBytes = sizeof "YYYYMMDD-HHMMSS" - 1;
constexpr std::size_t kHashDigits = 12;

std::string date_of(const Tag& tag) {
  const std::time_t second = tag.second();
  std::tm date{};
  gmtime_r(&second, &date);
  std::array<char, kDateBytes + 1> text{};
  return {text.data(), std::strftime(text.data(), text.size(), kDateFormat, &date)};
}

// A marker ends with its date, or with that and a hash.
std::int64_t second_in(ByteView marker) {
  const bool has_hash = marker.size() - marker.rfind('-') > kHashDigits;
  const std::size_t tail = kDateBytes + (has_hash ? 1 + kHashDigits : 0);
  std::tm date{};
  strptime(Bytes(marker.substr(marker.size() - std::min(marker.size(), tail))).c_str(), kDateFormat,
           &date);
  return timegm(&date);
}

std::size_t stem_length(ByteView name) {
  const std::size_t dot = name.rfind('.');
  const bool has_extension = dot != ByteView::npos && dot > 0 &&
                             name.size() - dot <= kMaxExtensionBytes &&
                             !name.substr(dot).starts_with(kMarker);
  return has_extension ? dot : name.size();
}

// Does not split a UTF-8 character.
ByteView shortened(ByteView text, std::size_t limit) {
  if (text.size() <= limit) return text;
  std::size_t length = limit;
  while (length + kMaxCharacterBytes - 1 > limit && (text[length] & 0xc0) == 0x80) --length;
  return text.substr(0, length);
}

}  // namespace

bool may_name_copy(ByteView name) { return name.find(kMarker) != ByteView::npos; }

Bytes Spelling::plain_name(const Place& place) const {
  return key_.open_name(place.name).value_or(Bytes(kNameless));
}

std::string Spelling::site_of(NodeId node) const {
  const Log* log = logs_.find(node);
  return log == nullptr ? "unknown" : log->member.site;
}

Bytes Spelling::spell(Id id, const Link& copy, std::uint64_t variant) const {
  const Tag tag = copy.tag.value_or(Tag{});
  std::string site = site_of(tag.node);
  std::ranges::replace(site, '.', '_');  // So that the marker ends at the next dot.
  Bytes marker = fmt::format("{}{}-{}", kMarker, site, date_of(tag));
  if (variant > 0)
    marker += "-" + hex(make_key(checksum(make_key(id), variant))).substr(0, kHashDigits);

  const Bytes name = plain_name(copy.place);
  if (variant == 0 && name.size() + marker.size() > kMaxNameBytes) return spell(id, copy, 1);
  const ByteView stem =
      ByteView(name).substr(0, copy.is_directory() ? name.size() : stem_length(name));
  const ByteView extension = ByteView(name).substr(stem.size());
  return make_key(shortened(stem, kMaxNameBytes - marker.size() - extension.size()), marker,
                  extension);
}

Bytes Spelling::name_of(Id id, const Link& link) const {
  if (!link.tag) return plain_name(link.place);
  const Bytes usual = spell(id, link, 0);
  const auto reads_alike = [&](Id other) {
    return other != id && spell(other, load<Link>(tree_, other), 0) == usual;
  };
  std::uint64_t variant =
      std::ranges::any_of(copies_at(tree_, link.place, link.tag->second()), reads_alike) ? 1 : 0;
  while (link_at(tree_, {link.place.directory, key_.seal_name(spell(id, link, variant))}))
    ++variant;
  return spell(id, link, variant);
}

Bytes Spelling::path_of(Id id) const {
  Bytes path;
  for (std::set<Id> passed; id != kRoot && passed.insert(id).second;) {
    const auto link = load<Link>(tree_, id);
    path.insert(0, name_of(id, link) + (passed.size() == 1 ? "" : "/"));
    id = link.place.directory;
  }
  return path;
}

std::optional<Id> Spelling::link_of(ByteView path) const {
  std::optional<Id> link = kRoot;
  while (link && !path.empty()) {
    const ByteView name = path.substr(0, path.find('/'));
    if (name.empty() || name.size() > kMaxNameBytes) return std::nullopt;
    link = find({*link, key_.seal_name(name)}, name);
    path.remove_prefix(std::min(name.size() + 1, path.size()));
  }
  return link;
}

std::optional<Id> Spelling::find(const Place& place, ByteView name) const {
  if (const std::optional<Id> link = link_at(tree_, place)) return link;
  const std::size_t marker = name.rfind(kMarker);
  if (marker == ByteView::npos) return std::nullopt;

  const std::size_t extension = std::min(name.find('.', marker + 1), name.size());
  const Bytes original = make_key(name.substr(0, marker), name.substr(extension));
  const std::int64_t second = second_in(name.substr(marker, extension - marker));
  const bool lost_original =
      name.size() + kMaxCharacterBytes > kMaxNameBytes || original == kNameless;
  for (const Id id : lost_original
                         ? copies_in(tree_, place.directory)
                         : copies_at(tree_, {place.directory, key_.seal_name(original)}, second)) {
    const auto link = load<Link>(tree_, id);
    if (link.tag.value_or(Tag{}).second() != second) continue;
    // The long form goes on working when the twin that called for it is deleted.
    if (spell(id, link, 1) == name || name_of(id, link) == name) return id;
  }
  return std::nullopt;
}

}  // namespace patchfs
