// Who makes a request, in the volume's terms.
#pragma once

#include "mount/calls.h"

namespace patchfs {

// The kernel checks permissions, but lets root do all, and takes the local nobody for the owner of
// all that is not mapped. So a squashed root and that nobody are checked here. For anyone else each
// check passes at once.
class Caller {
 public:
  Caller(Context& context, const Request& request);

  [[nodiscard]] std::uint32_t uid() const;
  [[nodiscard]] std::uint32_t gid() const;

  [[nodiscard]] Result<void> may(int access, FileId file) const;  // As in access(2).
  [[nodiscard]] Result<void> may_create_in(FileId directory) const;
  [[nodiscard]] Result<void> is_privileged() const;  // As far as the kernel has not checked it.
  [[nodiscard]] Result<void> owns(FileId file) const;
  [[nodiscard]] Result<void> may_change_entry(FileId directory, ByteView name) const;
  [[nodiscard]] Result<void> may_set(FileId file, const NewAttributes& attributes,
                                     bool only_touches) const;

 private:
  Context& context_;
  const fuse_ctx& local_;
  bool is_squashed_;
  bool is_checked_;
};

// Whether a Caller would let anyone search it. If not, the kernel must ask for its names each time.
bool is_open_to_all(Context& context, FileId directory);

}  // namespace patchfs
