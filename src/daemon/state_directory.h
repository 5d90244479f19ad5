// The directory that holds all of a node's state.
#pragma once

#include <filesystem>
#include <optional>
#include <vector>

#include "core/bytes.h"
#include "core/descriptor.h"
#include "core/result.h"
#include "daemon/node_settings.h"

namespace patchfs {

// Fails, with the remedy, unless `path` holds a node. Changes nothing.
Result<void> check_initialised(const std::filesystem::path& path);

// A rejoin was stopped while the old node and the new one changed places.
bool is_half_swapped(const std::filesystem::path& path);

// The old nodes that a rejoin has set aside for their owner.
std::vector<std::filesystem::path> kept_nodes(const std::filesystem::path& path);

// Keeps other processes out for as long as it lives.
class StateDirectory {
 public:
  // Of a node that exists.
  static Result<StateDirectory> open(const std::filesystem::path& path);
  // Fails unless the node in it, if any, belongs to this user.
  static Result<void> check_owner(const std::filesystem::path& path);
  // Of any directory. `path` is absolute.
  static Result<StateDirectory> lock(const std::filesystem::path& path);

  [[nodiscard]] const std::filesystem::path& path() const { return path_; }
  [[nodiscard]] std::filesystem::path operator/(std::string_view name) const {
    return path_ / name;
  }

  [[nodiscard]] Result<NodeSettings> read_settings() const;

  // A daemon that reached its state through its own mount would wait for itself.
  [[nodiscard]] Result<void> check_apart_from(const std::filesystem::path& mount_point) const;

  // Those that a rejoin has replaced and not yet let go.
  [[nodiscard]] std::vector<std::filesystem::path> former_nodes() const;

  // Fails while the work of a former one has yet to be brought in.
  [[nodiscard]] Result<void> check_rejoined() const;

  // The node has its copy of the volume, so `sitectl join` has nothing left to resume.
  [[nodiscard]] Result<void> end_join() const;

 private:
  StateDirectory(std::filesystem::path path, Descriptor lock)
      : path_(std::move(path)), lock_(std::move(lock)) {}

  std::filesystem::path path_;
  Descriptor lock_;
};

}  // namespace patchfs
