// The connection to the kernel.
#pragma once

#include <filesystem>
#include <memory>

#include "core/descriptor.h"
#include "core/result.h"
#include "mount/libfuse.h"
#include "mount/message.h"

namespace patchfs {

// Mounted for as long as it exists.
class Session {
 public:
  // Requests go to `operations`, and answers through `io`. Both get `userdata`.
  static Result<Session> mount(const std::filesystem::path& path,
                               const fuse_lowlevel_ops& operations, const fuse_custom_io& io,
                               void* userdata);

  [[nodiscard]] fuse_session* get() const { return session_.get(); }
  [[nodiscard]] int fd() const { return fuse_session_fd(session_.get()); }
  // Another descriptor of the same connection. Closing either fails the requests that were read
  // from it, and closing the last one ends the connection.
  [[nodiscard]] Result<Descriptor> clone() const;

  // The next request, valid until the next call. Fails with resource_unavailable_try_again if there
  // is none, and in another way once unmounted.
  Result<Message> receive();
  [[nodiscard]] bool has_requests() const;
  void dispatch(Message message);

  // At its end it leaves a dead mount, as a crash does.
  void leave_mounted() { session_.get_deleter().unmounts = false; }

 private:
  struct Unmount {
    bool unmounts;
    void operator()(fuse_session* session) const;
  };

  Session() = default;

  std::unique_ptr<fuse_session, Unmount> session_{nullptr, {.unmounts = true}};
  Bytes buffer_ = Bytes(kMaxMessageBytes, '\0');
};

}  // namespace patchfs
