// sitectl's end of the control socket.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include "core/clock.h"
#include "core/descriptor.h"
#include "core/result.h"

namespace patchfs {

class Connection {
 public:
  // Sends `request`, which is one line. Later it gives up on a daemon that is silent for
  // `patience`, unless that is zero.
  static Result<Connection> open(const std::filesystem::path& directory, std::string_view request,
                                 Duration patience);

  // The end of the stream is an error.
  Result<std::string> read_line();

 private:
  Connection(std::string name, Descriptor socket, Duration patience)
      : name_(std::move(name)), socket_(std::move(socket)), patience_(patience) {}

  std::string name_;  // Of the state directory.
  Descriptor socket_;
  Duration patience_;
  std::string received_;
};

}  // namespace patchfs
