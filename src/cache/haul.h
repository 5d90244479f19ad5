// One pass over some files, which counts their bytes, and may claim and fetch them.
#pragma once

#include "cache/basket.h"
#include "cache/pins.h"

namespace patchfs {

class Haul {
 public:
  enum class Aim : std::uint8_t {
    estimate,  // Counts only what is not pinned.
    survey,    // Claims too.
    fetch,     // And fetches what is not here, up to a limit.
  };
  Haul(const std::vector<Id>& links, Aim aim, std::uint64_t limit_bytes = UINT64_MAX);

  // Does a slice. True if there is more to do at once.
  bool advance(const View& tree, Pins& pins, const Supply& supply);
  [[nodiscard]] bool is_done() const { return walk_.is_done() && basket_.is_empty(); }

  [[nodiscard]] std::uint64_t bytes() const { return bytes_; }
  [[nodiscard]] std::uint64_t here_bytes() const { return found_bytes_ + basket_.arrived_bytes(); }
  [[nodiscard]] std::uint64_t lost_bytes() const { return basket_.lost_bytes(); }
  [[nodiscard]] bool has_fetched() const {
    return basket_.arrived_bytes() + lost_bytes() > 0;
  }  // Or tried.
  [[nodiscard]] std::uint64_t steps() const { return steps_; }

 private:
  Walk walk_;
  Basket basket_;
  Aim aim_;
  std::uint64_t limit_bytes_;
  std::uint64_t bytes_ = 0;
  std::uint64_t found_bytes_ = 0;
  std::uint64_t steps_ = 0;
};

}  // namespace patchfs
