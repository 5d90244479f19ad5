// Choosing which of the patches that have arrived to show next.
#pragma once

#include <map>
#include <vector>

#include "queue/logs.h"
#include "queue/repair.h"

namespace patchfs {

// Whether a patch that refers to this chunk may be shown.
using ChunkTest = absl::FunctionRef<bool(const ChunkId&)>;

// What a node that is short of room can show.
struct Allowance {
  // In patches, where a write counts once for each extent, as those dirty pages of their own.
  std::size_t load = SIZE_MAX;
  std::optional<NodeId> only;  // This log, and what it needs of the others.
};

// A set of patches to be shown together. A patch is admitted only with all that its author had
// seen, and with its bytes. A removed node's is admitted only when another needs it. The earliest
// go first, since they make the most work for later ones.
class Intake {
 public:
  Intake(const Logs& logs, const Allowance& allowance) : logs_(logs), allowance_(allowance) {}

  // Admits up to `limit` more to `repair`, and returns how many.
  std::size_t admit(std::size_t limit, ChunkTest at_hand, Repair& repair);

  // Records in the logs that they are shown, and raises `marks` likewise.
  void finish(Logs& logs, Marks& marks) const;
  // In order of stamp. Requires: `finish` is yet to come.
  void for_each(absl::FunctionRef<void(const Patch&)> visit) const;
  // Those that concern the membership, in order.
  [[nodiscard]] const std::vector<Patch>& about_members() const { return about_members_; }

  [[nodiscard]] std::size_t patches() const { return patches_; }
  [[nodiscard]] std::uint64_t bytes() const { return bytes_; }

 private:
  struct Cursor {
    std::uint64_t admitted = 0;  // Zero until one is.
    Stamp stamp;
    std::optional<Patch> next;
  };

  [[nodiscard]] std::uint64_t reached(NodeId node) const;
  const Patch* admissible(NodeId node, ChunkTest at_hand);
  const Patch* earliest(ChunkTest at_hand);

  const Logs& logs_;
  Allowance allowance_;  // What is left of it.
  std::map<NodeId, Cursor> cursors_;
  std::vector<Patch> about_members_;
  Marks wanted_;   // What the patches at the heads of the logs need and lack.
  Marks implied_;  // What the admitted ones need.
  std::size_t patches_ = 0;
  std::uint64_t bytes_ = 0;
};

}  // namespace patchfs
