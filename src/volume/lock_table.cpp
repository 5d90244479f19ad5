#include "volume/lock_table.h"

#include <algorithm>
#include <utility>

namespace patchfs {

std::optional<Lock> LockTable::obstacle_to(const Lock& wanted) const {
  const auto found =
      std::ranges::find_if(locks_, [&](const Lock& held) { return held.excludes(wanted); });
  return found == locks_.end() ? std::nullopt : std::optional(*found);
}

bool LockTable::has_owner_of(const Lock& lock) const {
  return std::ranges::any_of(locks_, [&](const Lock& held) { return held.has_owner_of(lock); });
}

void LockTable::set(Lock lock) {
  for (const Lock& held : std::exchange(locks_, {})) {
    const bool touches = held.first <= lock.last + 1 && lock.first <= held.last + 1;
    if (!held.has_owner_of(lock) || !touches) {
      locks_.push_back(held);
    } else if (held.type == lock.type) {
      lock.first = std::min(lock.first, held.first);
      lock.last = std::max(lock.last, held.last);
    } else {
      if (held.first < lock.first) locks_.emplace_back(held).last = lock.first - 1;
      if (held.last > lock.last) locks_.emplace_back(held).first = lock.last + 1;
    }
  }
  if (lock.type != Lock::Type::none) locks_.push_back(lock);
}

void LockTable::drop_handle(std::uint64_t handle) {
  for (const Lock& lock : std::vector(locks_)) {
    if (lock.handle == handle)
      std::erase_if(locks_, [&](const Lock& held) { return held.has_owner_of(lock); });
  }
}

}  // namespace patchfs
