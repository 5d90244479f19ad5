// How the volume's uids and gids read at this node.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "core/result.h"

namespace patchfs {

constexpr std::uint32_t kNobody = 65534;

// Without any range, each id is itself.
class IdMap {
 public:
  // Ranges of VOLUME:LOCAL:COUNT, between commas or blanks.
  static Result<IdMap> parse(std::string_view text);
  [[nodiscard]] std::string text() const;
  [[nodiscard]] bool empty() const { return ranges_.empty(); }

  [[nodiscard]] std::uint32_t to_local(std::uint32_t id) const;  // Nobody, if it is not mapped.
  [[nodiscard]] std::optional<std::uint32_t> to_volume(std::uint32_t id) const;

 private:
  struct Range {
    std::uint32_t volume = 0;
    std::uint32_t local = 0;
    std::uint32_t count = 0;
  };

  std::vector<Range> ranges_;
};

struct LocalIds {
  IdMap users;
  IdMap groups;
  bool squashes_root = false;
};

}  // namespace patchfs
