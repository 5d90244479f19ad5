// A node's state as JSON. docs/commands.md explains the fields.
#pragma once

#include <nlohmann/json.hpp>

#include "core/ids.h"
#include "daemon/requests.h"

namespace patchfs {

template <class T>
nlohmann::json or_null(const std::optional<T>& value) {
  return value ? nlohmann::json(*value) : nlohmann::json();
}

void add_path(nlohmann::json& object, ByteView path, const std::string& key = "path");
nlohmann::json describe_author(const Node& node, NodeId author, Time time);
nlohmann::json describe_status(const Requests::Context& context);
nlohmann::json describe_usage(Node& node);
nlohmann::json describe_version(ByteView path, const std::string& site, Time time);

}  // namespace patchfs
