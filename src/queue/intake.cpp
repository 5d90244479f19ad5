#include "queue/intake.h"

#include <algorithm>

#include "queue/membership.h"

namespace patchfs {

std::uint64_t Intake::reached(NodeId node) const {
  const Log* log = logs_.find(node);
  const auto cursor = cursors_.find(node);
  return std::max(log == nullptr ? 0 : log->shown,
                  cursor == cursors_.end() ? 0 : cursor->second.admitted);
}

const Patch* Intake::admissible(NodeId node, ChunkTest at_hand) {
  const std::uint64_t number = reached(node) + 1;
  const Log& log = logs_.all().at(node);
  if (number > std::min(log.held, log.end.value_or(log.held))) return nullptr;
  const bool is_left_out = log.removal || allowance_.only.value_or(node) != node;
  if (is_left_out && !includes(wanted_, {node, number})) return nullptr;
  std::optional<Patch>& next = cursors_[node].next;
  if (!next) next = logs_.patch(node, number);
  for (const Mark need : next->needs) {
    if (reached(need.node) >= need.number) continue;
    advance(wanted_, need);
    return nullptr;
  }
  bool whole = true;
  for (const Extent& extent : extents_of(*next)) {
    // Asks after every chunk, so that all are fetched together.
    if (extent.chunk && !at_hand(*extent.chunk)) whole = false;
  }
  return whole ? &*next : nullptr;
}

const Patch* Intake::earliest(ChunkTest at_hand) {
  const Marks wanted_before = wanted_;
  const Patch* first = nullptr;
  for (const auto& [node, log] : logs_.all()) {
    const Patch* patch = log.has_unshown() ? admissible(node, at_hand) : nullptr;
    if (patch != nullptr && (first == nullptr || patch->stamp < first->stamp)) first = patch;
  }
  return first != nullptr || wanted_ == wanted_before ? first : earliest(at_hand);
}

std::size_t Intake::admit(std::size_t limit, ChunkTest at_hand, Repair& repair) {
  std::size_t count = 0;
  for (; count < limit && allowance_.load > 0; ++count) {
    const Patch* first = earliest(at_hand);
    if (first == nullptr) break;
    const Stamp stamp = first->stamp;
    const std::uint64_t number = first->id.number;
    repair.add(stamp, number);
    allowance_.load -= std::clamp<std::size_t>(extents_of(*first).size(), 1, allowance_.load);
    bytes_ += weight_of(*first, logs_.encoded(stamp.node, number));
    if (Membership::concerns(*first)) about_members_.push_back(*first);
    for (const Mark need : first->needs) advance(implied_, need);
    cursors_[stamp.node] = {number, stamp};
  }
  patches_ += count;
  return count;
}

void Intake::finish(Logs& logs, Marks& marks) const {
  for (const auto& [node, cursor] : cursors_) {
    if (cursor.admitted == 0) continue;
    Log& log = logs.edit(node);
    log.shown = cursor.admitted;
    log.floor = cursor.stamp;
    advance(marks, {node, cursor.admitted});
  }
  std::erase_if(marks, [&](Mark mark) { return includes(implied_, mark); });
}

void Intake::for_each(absl::FunctionRef<void(const Patch&)> visit) const {
  std::map<Stamp, Patch> heads;
  const auto add = [&](NodeId node, std::uint64_t number) {
    if (number > cursors_.at(node).admitted) return;
    const Patch patch = logs_.patch(node, number);
    heads.emplace(patch.stamp, patch);
  };
  for (const auto& [node, cursor] : cursors_) add(node, logs_.all().at(node).shown + 1);
  while (!heads.empty()) {
    const auto head = heads.extract(heads.begin());
    visit(head.mapped());
    add(head.key().node, head.mapped().id.number + 1);
  }
}

}  // namespace patchfs
