#include "sync/meter.h"

namespace patchfs {
namespace {

constexpr ByteView kRowPrefix = "traffic ";  // Then the peer. The value is its Count.

}  // namespace

Meter::Meter(Buffer& rows) : rows_(rows) {
  rows.scan(Table::meta, kRowPrefix, end_of_prefix(kRowPrefix), [&](Row row) {
    Count& count = counts_[key_part<NodeId>(row.key, kRowPrefix.size())];
    take(row.value, count.in_bytes);
    take(row.value, count.out_bytes);
    return true;
  });
}

void Meter::add(NodeId peer, Count count) {
  Count& sum = counts_[peer];
  sum.in_bytes += count.in_bytes;
  sum.out_bytes += count.out_bytes;
  unsaved_.insert(peer);
  unsaved_bytes_ += count.in_bytes + count.out_bytes;
  if (unsaved_bytes_ >= kMiB) save();
}

void Meter::save() {
  for (const NodeId peer : std::exchange(unsaved_, {})) {
    const Count& count = counts_.at(peer);
    rows_.put(Table::meta, make_key(kRowPrefix, peer), make_key(count.in_bytes, count.out_bytes));
  }
  unsaved_bytes_ = 0;
}

}  // namespace patchfs
