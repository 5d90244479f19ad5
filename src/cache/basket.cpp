#include "cache/basket.h"

namespace patchfs {

bool Supply::ask(const Portion& portion) const {
  Depot* const depot = chunks_.depot();
  const bool takes_more = depot != nullptr
                              ? depot->outlook().room_bytes > 0
                              : fetcher_.has_room() && fetcher_.wanted_bytes() < room_bytes_;
  if (takes_more) fetcher_.want(portion.chunk, portion.bytes);
  return takes_more;
}

void Basket::tend(const Provider& provider) {
  for (; !asked_.empty() && !provider.is_asked(asked_.front().chunk); asked_.pop_front()) {
    const Portion& portion = asked_.front();
    if (provider.has(portion.chunk)) {
      arrived_bytes_ += portion.bytes;
    } else if (provider.is_lost(portion.chunk)) {
      lost_bytes_ += portion.bytes;
    } else {
      waiting_.push_back(portion);
    }
  }
  for (; !waiting_.empty(); waiting_.pop_front()) {
    const Portion& portion = waiting_.front();
    if (provider.has(portion.chunk)) {
      arrived_bytes_ += portion.bytes;
      continue;
    }
    if (!provider.ask(portion)) break;
    asked_.push_back(portion);
  }
}

void Basket::drop_before(std::uint64_t offset) {
  while (!waiting_.empty() && waiting_.front().at < offset) waiting_.pop_front();
}

}  // namespace patchfs
