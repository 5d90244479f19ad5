#include "sitectl/ask.h"

#include "core/files.h"
#include "daemon/requests.h"
#include "sitectl/connection.h"

namespace patchfs {

namespace fs = std::filesystem;
using Json = nlohmann::json;

Result<Json> ask(const fs::path& directory, std::string_view command, Json request,
                 OnProgress on_progress, Duration patience) {
  request["version"] = kControlVersion;
  request["command"] = command;
  Result<Connection> connection = Connection::open(
      directory, request.dump(-1, ' ', false, Json::error_handler_t::replace) + '\n', patience);
  PATCHFS_TRY(connection);
  while (true) {
    const Result<std::string> line = connection->read_line();
    PATCHFS_TRY(line);
    Json reply = Json::parse(*line);
    if (reply.contains("error")) return fail(Error{std::errc::io_error, reply["error"]});
    if (reply.contains("result")) return std::move(reply["result"]);
    on_progress(reply.at("progress"));
  }
}

Json as_numbers(ByteView bytes) { return std::vector<std::uint8_t>(bytes.begin(), bytes.end()); }

Result<Json> locate(const fs::path& directory, const fs::path& path, LastLink last) {
  const Result<Json> status = ask(directory, "status");
  PATCHFS_TRY(status);
  const Json& mount_point = status->at("mount_point");
  return volume_path(path, mount_point.is_null() ? "" : mount_point.get<std::string>(), last)
      .map(as_numbers);
}

Result<Json> ask_about(const fs::path& directory, std::string_view command, const fs::path& path,
                       LastLink last, Json request, OnProgress on_progress) {
  const Result<Json> inside = locate(directory, path, last);
  PATCHFS_TRY(inside);
  request["path"] = *inside;
  return ask(directory, command, std::move(request), on_progress)
      .map_error([&](const Error& error) {
        return Error{error.code,
                     fmt::format("cannot {} {}: {}", command, printable_path(path), error.what)};
      });
}

void print_json(const Json& json, int indent) { fmt::print("{}\n", json.dump(indent, ' ', true)); }

}  // namespace patchfs
