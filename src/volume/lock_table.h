// The locks that this node's processes hold on one file.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

namespace patchfs {

struct Lock {
  enum class Family : std::uint8_t { range, flock };  // They do not see each other.
  enum class Type : std::uint8_t { none, shared, exclusive };

  Family family{};
  Type type{};
  std::uint64_t owner = 0;   // As the kernel gives it: a process, or an open file description.
  std::uint64_t handle = 0;  // The description that it was asked through.
  std::uint32_t pid = 0;
  std::uint64_t first = 0;
  std::uint64_t last = INT64_MAX;

  [[nodiscard]] bool has_owner_of(const Lock& other) const {
    return family == other.family && owner == other.owner;
  }
  [[nodiscard]] bool overlaps(const Lock& other) const {
    return first <= other.last && other.first <= last;
  }
  [[nodiscard]] bool excludes(const Lock& other) const {
    return family == other.family && owner != other.owner && overlaps(other) &&
           (type == Type::exclusive || other.type == Type::exclusive);
  }
};

class LockTable {
 public:
  [[nodiscard]] const std::vector<Lock>& all() const { return locks_; }
  [[nodiscard]] std::optional<Lock> obstacle_to(const Lock& wanted) const;
  [[nodiscard]] bool has_owner_of(const Lock& lock) const;

  // In place of what its owner has in that range. Requires: no obstacle, or the type `none`.
  void set(Lock lock);
  // All the locks of each owner that has one through it.
  void drop_handle(std::uint64_t handle);

 private:
  std::vector<Lock> locks_;
};

}  // namespace patchfs
