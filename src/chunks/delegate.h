#pragma once

#include <functional>

namespace patchfs {

// Runs a task on another thread, sooner or later or never, and not after the segments or the key
// are gone.
using Delegate = std::function<void(std::function<void()>)>;
inline void never_run(const std::function<void()>& /*task*/) {}

}  // namespace patchfs
