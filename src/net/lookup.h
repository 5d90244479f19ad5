// Resolves a name on a thread of its own.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "core/address.h"
#include "net/doorbell.h"

namespace patchfs {

// Destroying it does not wait for the name server.
class Lookup {
 public:
  // Throws std::system_error if threads or descriptors have run out.
  Lookup(Doorbell& bell, const Address& address);

  // Call in every poll. Nothing until it is done; then the addresses, which are none if it failed.
  std::optional<std::vector<Address>> poll();

 private:
  struct Answer {
    Descriptor signal = make_eventfd();
    std::vector<Address> addresses;  // The thread's, until `done`.
    std::atomic<bool> done = false;
  };

  std::shared_ptr<Answer> answer_ = std::make_shared<Answer>();
  Doorbell::Watch watch_;
};

}  // namespace patchfs
