// What the daemon does for sitectl. Each line on the control socket is a JSON object.
//
//   request   {"version": 1, "command": NAME, ...its arguments}
//   replies   any number of {"progress": ...}, then one {"result": ...} or {"error": TEXT}
//
// A command that takes time reports progress at least once a second.
#pragma once

#include <filesystem>
#include <functional>
#include <optional>

#include "daemon/control_server.h"
#include "daemon/node_settings.h"

namespace patchfs {

class Node;

constexpr int kControlVersion = 1;

class Requests final : public ControlServer::Service {
 public:
  // What it refers to outlives the jobs.
  struct Context {
    Node& node;
    const Clock& clock;
    const std::filesystem::path& directory;
    const NodeSettings& settings;
    const std::optional<std::filesystem::path>& mount_point;
    // Puts settings in force, of which one has changed. After a failure the old ones still are.
    std::function<Result<void>(const NodeSettings&)> apply;
  };

  explicit Requests(const Context& context) : context_(context) {}

  std::unique_ptr<ControlServer::Job> start(std::string_view request) override;
  std::unique_ptr<ControlServer::Job> refuse(std::string why) override;

 private:
  Context context_;
};

}  // namespace patchfs
