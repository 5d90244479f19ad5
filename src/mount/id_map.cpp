#include "mount/id_map.h"

#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>

#include <algorithm>

#include "core/units.h"

namespace patchfs {

Result<IdMap> IdMap::parse(std::string_view text) {
  IdMap map;
  const std::string whole(text);
  for (const absl::string_view word :
       absl::StrSplit(whole, absl::ByAnyChar(", \t\r\n"), absl::SkipEmpty())) {
    const std::vector<absl::string_view> parts = absl::StrSplit(word, ':');
    Range range;
    const bool is_range = parts.size() == 3 && absl::SimpleAtoi(parts[0], &range.volume) &&
                          absl::SimpleAtoi(parts[1], &range.local) &&
                          absl::SimpleAtoi(parts[2], &range.count) && range.count > 0 &&
                          range.count <= UINT32_MAX - std::max(range.volume, range.local);
    if (!is_range) {
      return fail(std::errc::invalid_argument,
                  "\"{}\" is not a range of ids\nWrite VOLUME:LOCAL:COUNT, as in 0:100000:65536.",
                  printable(std::string(word)));
    }
    const auto overlaps = [&](const Range& other) {
      const auto meet = [&](std::uint32_t ours, std::uint32_t theirs) {
        return ours < theirs + other.count && theirs < ours + range.count;
      };
      return meet(range.volume, other.volume) || meet(range.local, other.local);
    };
    if (std::ranges::any_of(map.ranges_, overlaps)) {
      return fail(std::errc::invalid_argument,
                  "{} overlaps an earlier range\nMap each id once, on both sides.",
                  printable(std::string(word)));
    }
    map.ranges_.push_back(range);
  }
  return map;
}

std::string IdMap::text() const {
  std::string text;
  for (const auto& [volume, local, count] : ranges_)
    text += fmt::format("{}{}:{}:{}", text.empty() ? "" : ",", volume, local, count);
  return text;
}

std::uint32_t IdMap::to_local(std::uint32_t id) const {
  for (const auto& [volume, local, count] : ranges_) {
    if (id - volume < count) return local + (id - volume);
  }
  return ranges_.empty() ? id : kNobody;
}

std::optional<std::uint32_t> IdMap::to_volume(std::uint32_t id) const {
  for (const auto& [volume, local, count] : ranges_) {
    if (id - local < count) return volume + (id - local);
  }
  return ranges_.empty() || id == kNobody ? std::optional(id) : std::nullopt;
}

}  // namespace patchfs
