// Counts of the conflicts and faults that really occurred, so that a batch cannot pass by luck.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "sim/history.h"

namespace patchfs::sim {

constexpr std::size_t kConflictRows = 21;  // Of docs/conflicts.md.

enum class Event : std::uint8_t {
  partition,
  one_way_partition,
  flapping_link,
  lost_frame,
  reordered_frame,
  delay,
  sparse_topology,
  kill,
  power_loss,
  lost_patch,
  cut_commit,
  failed_commit,
  failed_fsync,
  crash_after_fsync,
  full_writer,
  full_receiver,
  flipped_bit,
  lost_segment,
  read_waited,
  chunk_repaired,
  wrong_clock,
  new_epoch,
  late_join,
  crash_while_joining,
  withdrawal,
  write_to_deleted,
  scattered_write,
  write_with_attributes,
  collection,
  sequential_run,
  few_neighbours,
  shared_site,
  keyless_server,
  removal,
  removal_of_dead,
  concurrent_removals,
  unsent_patch,
  rejoin,
  salvaged_file,
  restore,
  clone,
  cache_hit,
  cache_miss,
  eviction,
  full_cache,
  pin,
  lapse,
  lock,
  moved_token,
  forced_token,
  snapshot,
  unsettled_snapshot,
  earlier_state,
  yielded_state,
};
constexpr std::size_t kEvents = static_cast<std::size_t>(Event::yielded_state) + 1;

// What a user did, in the terms of the table of conflicts.
struct Act {
  enum class Kind : std::uint8_t {
    create,
    rewrite,
    save,
    vim,
    poke,
    append,
    truncate,
    held_write,
    mkdir,
    unlink,
    remove_tree,
    rename,
    link,
    attribute,
  };
  Kind kind{};
  std::size_t host = 0;
  Progress seen{};
  std::uint64_t inode = 0;  // What `path` was before. Zero if nothing.
  std::string path;
  std::string to;
};

class Coverage {
 public:
  void add(Event event, std::uint64_t times = 1) {
    counts_[kConflictRows + static_cast<std::size_t>(event)] += times;
  }
  void add_row(std::size_t row) { ++counts_[row - 1]; }
  // Counts the pairs of acts that make a row, and of which neither had seen the other.
  void add_races(std::span<const Act> acts);
  void add(const Coverage& other);

  [[nodiscard]] std::vector<std::string> never_seen() const;
  [[nodiscard]] std::string table() const;

 private:
  std::array<std::uint64_t, kConflictRows + kEvents> counts_{};
};

}  // namespace patchfs::sim
