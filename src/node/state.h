// What a Node is made of.
#pragma once

#include "node/collector.h"
#include "node/node.h"
#include "node/pacer.h"
#include "store/store.h"
#include "sync/invitations.h"
#include "sync/replicator.h"

namespace patchfs {

struct Node::State {
  explicit State(const Environment& given);

  [[nodiscard]] std::size_t waiting_bytes() const;
  [[nodiscard]] Segments::Space space() const;
  [[nodiscard]] bool is_congested() const;
  [[nodiscard]] bool is_full() const { return space().free_bytes == 0; }
  [[nodiscard]] std::uint64_t room_for_rows() const { return disk.free_bytes + spare_bytes; }
  [[nodiscard]] bool is_jammed() const;
  [[nodiscard]] std::uint64_t room_for_peers() const;
  void limit_volume();

  void receive_from_outsider(const Frame& frame);
  void issue(Change change);
  void flush_volume();

  // Connected, or some way leads there.
  [[nodiscard]] bool reaches(NodeId node) const;
  enum class Receipt : std::uint8_t { given, unknown, lacking };
  [[nodiscard]] Receipt receipt_of(NodeId node, const SyncPoint& point) const;

  // The parts of a step. Each returns when it wants the next.
  Instant work(Effects& effects);
  bool show_patches(Effects& effects);
  bool retire_patches();
  Instant make_promise();
  void list_contacts(Effects& effects);
  Instant commit(Effects& effects);

  Environment environment;
  Store store;
  ChunkStore chunks;
  Logs logs;
  Queue queue;
  Frontiers frontiers;
  Fetcher fetcher;
  RecordCopy copy;
  Replicator replicator;
  Invitations invitations;
  std::optional<Volume> volume;  // Empty on a keyless server.
  Collector collector;
  Pacer pacer;

  Commit frozen;
  Segments::Space disk;           // As last measured.
  std::uint64_t spare_bytes = 0;  // Inside the database.
  Instant disk_measured;
  Instant work_due;
  Instant promise_due;
  bool invitations_changed = false;

  // While the kernel drops what upcoming patches make stale.
  std::optional<Stale> withdrawing;
  bool withdrawn = false;

  // Answers to knocks, which wait until what they rest on is durable.
  std::vector<std::pair<CommitId, Frame>> answers;
};

}  // namespace patchfs
