#include "cache/basket.h"

namespace patchfs {

void Basket::tend(const Supply& supply) {
  for (; !asked_.empty() && !supply.fetcher.is_asked(asked_.front().chunk); asked_.pop_front()) {
    const Portion& portion = asked_.front();
    if (supply.chunks.reach(portion.chunk) == Reach::here) {
      arrived_bytes_ += portion.bytes;
    } else if (supply.fetcher.is_lost(portion.chunk)) {
      lost_bytes_ += portion.bytes;
    } else {
      waiting_.push_back(portion);
    }
  }
  for (; !waiting_.empty(); waiting_.pop_front()) {
    const Portion& portion = waiting_.front();
    if (supply.chunks.reach(portion.chunk) == Reach::here) {
      arrived_bytes_ += portion.bytes;
      continue;
    }
    if (!supply.takes_more()) break;
    supply.fetcher.want(portion.chunk, portion.bytes);
    asked_.push_back(portion);
  }
}

}  // namespace patchfs
