#pragma once

#include <filesystem>

#include "core/descriptor.h"

namespace patchfs {

// Makes the directory below a mount immutable for as long as it lives. Otherwise, between a dead
// mount and the next, programs would write files there that the new mount hides. Only root can.
class Shield {
 public:
  Shield() = default;
  explicit Shield(const std::filesystem::path& mount_point);
  Shield(Shield&&) = default;
  Shield& operator=(Shield&&) = delete;
  ~Shield() { lift(); }

  void lift();

 private:
  Descriptor directory_;
};

}  // namespace patchfs
