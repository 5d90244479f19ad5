// What starts the job for each request, beyond those in requests.cpp.
#pragma once

#include <nlohmann/json.hpp>

#include "daemon/tasks.h"

namespace patchfs::handlers {

using Json = nlohmann::json;
using Context = Requests::Context;
using Started = Result<tasks::Task>;
using Handler = Started(const Context& context, const Json& request);

// Paths and names come as numbers, since JSON holds only UTF-8.
inline Bytes bytes_in(const Json& request, const char* key = "path") {
  const auto bytes = request.at(key).get<std::vector<std::uint8_t>>();
  return {bytes.begin(), bytes.end()};
}

// In history_requests.cpp.
Handler create_snapshot, delete_snapshot, list_snapshots, log, restore;

// In lock_requests.cpp.
Handler locks, unlock;

// In setting_requests.cpp.
Handler get, set;

// In report_requests.cpp.
Handler usage, watch;

}  // namespace patchfs::handlers
