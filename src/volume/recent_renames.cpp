#include "volume/recent_renames.h"

namespace patchfs {
namespace {

constexpr Duration kRemembered = std::chrono::minutes(1);
constexpr std::size_t kMaxLinks = 10'000;

}  // namespace

void RecentRenames::note(Id link, Place former) {
  if (former_.insert_or_assign(link, Former{std::move(former), clock_.now() + kRemembered})
          .second) {
    order_.push_back(link);
  }
  if (order_.size() <= kMaxLinks) return;
  former_.erase(order_.front());
  order_.pop_front();
}

std::optional<Place> RecentRenames::former_place(Id link) const {
  const auto former = former_.find(link);
  if (former == former_.end() || clock_.now() > former->second.until) return std::nullopt;
  return former->second.place;
}

}  // namespace patchfs
