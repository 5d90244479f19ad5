#include "cache/haul.h"

namespace patchfs {
namespace {

constexpr std::size_t kSliceSteps = 128;

}  // namespace

Haul::Haul(const std::vector<Id>& links, Aim aim, std::uint64_t limit_bytes)
    : aim_(aim), limit_bytes_(limit_bytes) {
  for (const Id link : links) walk_.add_link(link);
}

bool Haul::advance(const View& tree, Pins& pins, const Supply& supply) {
  const auto visit = [&](const Portion& portion) {
    bytes_ += portion.bytes;
    if (aim_ != Aim::estimate) pins.claim(portion);
    if (supply.chunks().holds(portion.chunk)) {
      found_bytes_ += portion.bytes;
    } else if (aim_ == Aim::fetch && portion.bytes <= limit_bytes_) {
      limit_bytes_ -= portion.bytes;
      basket_.add(portion);
    }
  };
  const auto skips = [&](Id link) { return aim_ == Aim::estimate && pins.is_root(tree, link); };
  basket_.tend(supply);
  for (std::size_t count = 0; count < kSliceSteps; ++count, ++steps_) {
    if (walk_.is_done() || basket_.has_unasked()) return false;
    walk_.step(tree, visit, skips);
    basket_.tend(supply);
  }
  return true;
}

}  // namespace patchfs
