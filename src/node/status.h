// How a node is doing, for its operator.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "cache/cache_status.h"
#include "chunks/chunk_store.h"
#include "core/clock.h"
#include "tree/patch.h"

namespace patchfs {

struct PeerStatus {
  Member member;
  bool connected = false;
  std::string via;  // The peer through which it is reached, if it is not connected.
  std::optional<Duration> heard_ago;  // Empty if not since this node started.
  std::uint64_t behind_patches = 0;   // Shown here and, as far as is known, not yet there.
  std::uint64_t missing_chunks = 0;   // That it has yet to fetch.
  bool full = false;                  // Its disk takes no more file data.
  bool cramped = false;
  bool holds_queue = false;  // The oldest queued patch cannot retire without it.
  bool holds_space = false;  // What has retired cannot be let go without it.
  // Whether its record equals ours. Empty unless both have retired the same number of patches.
  std::optional<bool> agrees;
  std::string problem;  // Why its frames are refused, with the remedy; or empty.
};

struct RemovedStatus {
  Member member;
  std::string by;
  Time time;
  bool is_final = false;    // Every member has acknowledged it, so it holds nothing up.
  bool is_split = false;    // It has removed this node in turn.
  bool has_lapsed = false;  // It is a cache that may rejoin by itself.
};

struct Status {
  Member self;
  bool joining = false;  // Its copy of the record is not yet whole.
  std::uint64_t copied_rows = 0;
  std::uint64_t queue_patches = 0;
  std::uint64_t queue_bytes = 0;      // Of those patches and the file data that they write.
  std::uint64_t waiting_patches = 0;  // Received, and not yet shown.
  std::uint64_t kept_patches = 0;     // Retired, and kept until every member has retired them.
  std::uint64_t retired_patches = 0;  // Ever.
  bool has_graves = false;            // Deleted or replaced data is yet to be collected.
  std::uint64_t history_seconds = 0;
  std::uint64_t history_states = 0;  // Of retired patches, but for snapshots.
  std::optional<Time> history_since;
  bool is_sweeping = false;  // History has let go of more than is freed yet.
  std::uint64_t snapshots = 0;
  std::uint64_t conflicts = 0;
  Duration frontier_age{};  // Of the oldest queued patch, by its stamp.
  std::uint64_t max_absence_seconds = 0;
  ChunkStore::Usage chunks;
  bool full = false;         // New data is refused.
  bool cramped = false;      // It soon may be, so history yields.
  bool jammed = false;       // So is every other change, until the queue is shorter.
  std::string commit_error;  // Why commits fail, or empty.
  std::string outcast;       // Why it is no longer a member, with the remedy; or empty.
  std::optional<CacheStatus> cache;
  std::optional<Depot::Outlook> depot;
  std::vector<PeerStatus> peers;
  std::vector<RemovedStatus> removed;
};

}  // namespace patchfs
