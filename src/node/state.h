// What a Node is made of.
#pragma once

#include "cache/cache.h"
#include "cache/depot_reader.h"
#include "cache/foresight.h"
#include "node/absences.h"
#include "node/collector.h"
#include "node/historian.h"
#include "node/node.h"
#include "node/pacer.h"
#include "store/store.h"
#include "sync/invitations.h"
#include "sync/replicator.h"

namespace patchfs {

struct Node::State {
  explicit State(const Environment& given);

  [[nodiscard]] std::size_t waiting_bytes() const;
  [[nodiscard]] std::uint64_t room_for_data() const;
  [[nodiscard]] std::uint64_t room_on_disk() const;  // Both are for file data.
  [[nodiscard]] std::uint64_t room_in_limit() const;
  [[nodiscard]] Segments::Space space() const;
  // These limits are on the memory of a commit's rows.
  [[nodiscard]] std::uint64_t commit_limit(std::uint64_t growth) const;
  [[nodiscard]] std::uint64_t retirement_limit() const;
  [[nodiscard]] bool is_buffer_below(std::uint64_t limit) const;
  [[nodiscard]] bool is_congested() const;
  [[nodiscard]] bool is_ready() const { return !logs.all().empty() && !copy.progress(); }
  [[nodiscard]] bool is_full() const { return space().free_bytes == 0; }
  [[nodiscard]] bool expects_room() const { return environment.clock.now() < room_expected_until; }
  [[nodiscard]] std::uint64_t room_for_rows() const { return disk.free_bytes + spare_bytes; }
  [[nodiscard]] std::uint64_t queued_patches() const;
  [[nodiscard]] bool keeps_history() const;
  [[nodiscard]] bool is_jammed() const;
  [[nodiscard]] bool is_cramped() const;  // It is a server, and will soon be full.
  // Newcomers that are still copying the record from here. Nothing retires meanwhile.
  [[nodiscard]] std::vector<NodeId> copiers() const;
  [[nodiscard]] std::optional<NodeId> steward() const;
  [[nodiscard]] bool is_member() const;
  void remove(Remove removal);
  struct PeersRoom {
    std::uint64_t bytes = 0;
    std::optional<NodeId> only;  // The log that it is for.
  };
  [[nodiscard]] PeersRoom room_for_peers() const;
  void claim_room_for_history();
  void limit_volume();

  void receive_from_outsider(const Frame& frame);
  void issue(Change change);
  void flush_volume();

  void open_cache();
  [[nodiscard]] Spelling spelling() const { return {queue.tree(), *environment.key, logs}; }
  std::optional<Secret> ticket_for(NodeId removed);

  [[nodiscard]] bool reaches(NodeId node) const { return replicator.reaches(node); }
  [[nodiscard]] bool has_receipt(NodeId node, const SyncPoint& point) const;

  // The parts of a step. Each returns when it wants the next.
  Instant work(Effects& effects);
  bool show_patches(Effects& effects);
  [[nodiscard]] bool may_do_without(const ChunkId& chunk) const;
  bool retire_patches();
  Instant tend_history();
  bool tend_locks();
  Instant tend_cache();
  Instant tend_depot();
  void remove_lapsed_caches();
  void ask_for_receipts();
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
  std::optional<Cache> cache;    // Empty on a server.
  std::optional<DepotReader> depot_reader;
  Foresight foresight;
  Absences absences;
  Collector collector;
  Historian historian;
  Pacer pacer;

  Commit frozen;
  Segments::Space disk;                   // As last measured.
  std::uint64_t spare_bytes = 0;          // Inside the database.
  std::uint64_t history_claim_bytes = 0;  // What retiring the queue may add to history.
  std::uint64_t max_stored_bytes = UINT64_MAX;
  Instant disk_measured;
  Instant work_due;
  Instant promise_due;
  bool invitations_changed = false;
  bool has_depot_news = false;
  struct OpenSegment {
    std::uint64_t stored_bytes = 0;
    Instant opened;
    Instant grown;
  };
  std::optional<OpenSegment> open_segment;  // Only with a depot.
  std::optional<SyncPoint> awaited;         // The latest, until all who can have given a receipt.
  std::weak_ptr<void> retirement_hold;
  std::uint64_t company_hash = 0;  // Of whom locks have last counted on.
  Instant room_expected_until;     // From uploads to a depot.
  Instant company_due;
  std::uint64_t showing_steps = 0;

  // While the kernel drops what upcoming patches make stale.
  std::optional<Stale> withdrawing;
  bool withdrawn = false;

  // Answers to knocks, which wait until what they rest on is durable.
  std::vector<std::pair<CommitId, Frame>> answers;
};

}  // namespace patchfs
