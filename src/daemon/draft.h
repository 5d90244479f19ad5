// A state directory in the making.
#pragma once

#include <absl/functional/function_ref.h>

#include <filesystem>
#include <memory>
#include <optional>
#include <vector>

#include "crypto/identity.h"
#include "daemon/node_settings.h"
#include "daemon/state_directory.h"

namespace patchfs {

class Node;

// The directory may be a mount point, so it is filled in place, under a mark that says that it is
// a draft. Until `finish` has succeeded no daemon starts on it, and the next draft takes it over.
class Draft {
 public:
  // `path` must be absent, empty or a draft. The node's key is durable on return. A draft that is
  // taken over keeps its key, since a sponsor may have admitted it.
  static Result<std::unique_ptr<Draft>> begin(const std::filesystem::path& path);

  Draft(const Draft&) = delete;
  Draft& operator=(const Draft&) = delete;
  // Removes all that it made, unless it is finished or kept.
  ~Draft();

  [[nodiscard]] const Secret& node_seed() const { return node_seed_; }

  // A sponsor may know the node's key, so the draft must outlive a failure.
  void keep() { is_kept_ = true; }

  // Marks the node as one whose join may be resumed by whoever shows `token_name` again.
  [[nodiscard]] Result<void> mark_joining(ByteView token_name);

  // `start` is given a node with an empty store. What it does is durable on return.
  Result<StateDirectory> finish(const NodeSettings& settings,
                                const std::optional<Secret>& volume_key,
                                absl::FunctionRef<void(Node&)> start);

 private:
  Draft() = default;
  Result<void> make_directories(const std::filesystem::path& path);
  Result<void> claim(const std::filesystem::path& path);
  Result<void> remove_parts();

  std::vector<std::filesystem::path> made_directories_;  // The outermost first.
  std::optional<StateDirectory> directory_;              // Set only while it is ours to clear.
  Secret node_seed_{};
  bool is_kept_ = false;
};

}  // namespace patchfs
