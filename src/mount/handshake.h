// What we agree on with the kernel when the mount begins.
#pragma once

#include "mount/libfuse.h"

namespace patchfs {

// The userdata of both is a Context.
void on_handshake(void* userdata, fuse_conn_info* connection);
fuse_custom_io device_io();

}  // namespace patchfs
