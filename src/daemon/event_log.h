// The daemon's log, on stderr. It holds no secret, file name or content.
#pragma once

#include <map>
#include <string>
#include <string_view>

#include "core/clock.h"
#include "node/status.h"

namespace patchfs {

class Node;

class EventLog {
 public:
  static void open();  // Once, before all else.

  static void info(std::string_view line);

  // Logs how the node's status has changed. Cheap: it looks only a few times a second.
  void observe(const Node& node, Instant now);

 private:
  struct KnownPeer {
    Instant since;
    std::string_view presence;  // As it was last logged, or empty.
    PeerStatus status;
  };

  void observe(PeerStatus peer, Instant now);

  Instant next_look_;
  Status last_;
  std::map<PublicKey, KnownPeer> peers_;
};

}  // namespace patchfs
