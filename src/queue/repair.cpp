#include "queue/repair.h"

namespace patchfs {

bool Repair::run(std::size_t limit) {
  if (!queue_end_) {
    queue_end_.emplace();
    for (const auto& [node, log] : logs_.all()) queue_end_ = std::max(*queue_end_, log.floor);
  }
  for (std::size_t done = 0; done < limit && !due_.empty(); ++done) apply_next();
  return due_.empty();
}

void Repair::apply_next() {
  auto [stamp, number] = std::pair<Stamp, std::uint64_t>(*due_.begin());
  due_.erase(due_.begin());
  std::optional<Footprint> before;
  if (number == 0) {
    before = draft_.load<Footprint>(Table::queue, make_key(stamp));
    if (!before) throw StoreDamaged("a patch is missing from the queue");
    number = before->number;
    reread_keys_ += before->reads.size();
  }
  const ByteView encoded = logs_.encoded(stamp.node, number);
  const auto patch = decode_stored<Patch>(encoded);
  overlay_patch(draft_, settled_, patch, weight_of(patch, encoded), before, [&](ByteView key) {
    if (patch.stamp >= queue_end_) return;
    make_readers_due(Bytes(key), patch.stamp);
    if (const Bytes group = group_of(key); !group.empty()) make_readers_due(group, patch.stamp);
  });
}

void Repair::make_readers_due(const Bytes& key, const Stamp& stamp) {
  if (const auto known = due_through_.find(key);
      known != due_through_.end() && stamp < known->second) {
    return;
  }
  std::size_t readers = 0;
  const Stamp end = for_each_reader(draft_, key, stamp, [&](const Stamp& reader) {
    due_.emplace(reader, 0);
    ++readers;
  });
  if (readers > 1) due_through_[key] = end;
}

}  // namespace patchfs
