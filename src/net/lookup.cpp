#include "net/lookup.h"

#include <sys/eventfd.h>

namespace patchfs {

Lookup::Lookup(Doorbell& bell, const Address& address) : watch_(bell, answer_->signal.get()) {
  const auto look_up = [address, answer = answer_] {
    answer->addresses = resolve(address).value_or(std::vector<Address>{});
    answer->done = true;
    eventfd_write(answer->signal.get(), 1);
  };
  start_quiet_thread(look_up).detach();
}

std::optional<std::vector<Address>> Lookup::poll() {
  watch_.settle();
  if (!answer_->done) return std::nullopt;
  return answer_->addresses;
}

}  // namespace patchfs
