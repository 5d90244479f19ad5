// The kernel's requests, translated into calls of the volume.
#pragma once

#include <sys/stat.h>

#include <exception>

#include "mount/call_timer.h"
#include "mount/coherence.h"
#include "mount/id_map.h"
#include "mount/lock_waiters.h"
#include "mount/message.h"
#include "mount/request.h"
#include "mount/side_door.h"
#include "mount/waiters.h"
#include "node/node.h"

namespace patchfs {

// Has the kernel resolve the path anew and repeat the call, once.
constexpr auto kLookAgain = static_cast<std::errc>(ESTALE);

// What a handler works with: libfuse's userdata.
struct Context {
  Node& node;
  Volume& volume;
  const Clock& clock;
  Coherence& coherence;
  Waiters& waiters;
  LockWaiters& locks;
  const Notifier& notifier;
  const LocalIds& ids;
  SideDoor side_door;
  CallTimer timer;
  fuse_session* session = nullptr;
  std::uint64_t handles = 0;  // Made so far.
  Message message;            // The request that is being handled.
  std::exception_ptr thrown;  // By a handler. To be thrown again, past libfuse.
};

// Makes a libfuse callback of a handler.
template <auto handler>
struct Callback;

template <class... Args, void (*handler)(Context&, Request, Args...)>
struct Callback<handler> {
  static void call(fuse_req_t request, Args... args) noexcept {
    Context& context = *static_cast<Context*>(fuse_req_userdata(request));
    try {
      handler(context, Request(request), args...);
    } catch (...) {
      context.thrown = std::current_exception();
    }
  }
};

void add_name_calls(fuse_lowlevel_ops& operations);
void add_attribute_calls(fuse_lowlevel_ops& operations);
void add_data_calls(fuse_lowlevel_ops& operations);
void add_lock_calls(fuse_lowlevel_ops& operations);

// Shared among them.
struct stat to_posix(const Stat& stat, const LocalIds& ids);
// The permissions without setuid and setgid, if that changes them.
std::optional<std::uint32_t> without_privileges(const Stat& stat);
// Opens a regular file, and says in `handle` how the kernel is to use it.
Result<void> open_handle(Context& context, FileId file, fuse_file_info& handle);

}  // namespace patchfs
