// The bounded part of the file data that a cache holds.
#pragma once

#include "cache/budget.h"
#include "cache/cache_status.h"
#include "cache/evictor.h"
#include "cache/pantry.h"
#include "cache/read_ahead.h"
#include "volume/watcher.h"

namespace patchfs {

// Node drives it. After any call that is not const, Node::step must run.
class Cache final : public Keeper, public Watcher {
 public:
  struct Parts {
    Buffer& rows;
    Queue& queue;
    ChunkStore& chunks;
    Fetcher& fetcher;
    const Clock& clock;
  };
  Cache(const Parts& parts, std::uint64_t size_bytes, std::size_t max_segment_bytes);

  // Fails if what is pinned would not fit.
  Result<void> resize(std::uint64_t size_bytes);

  struct Outlook {
    std::uint64_t safe = 0;        // How far this node's log is.
    bool can_deliver = false;      // Enough servers are reached and have room.
    std::uint64_t disk_bytes = 0;  // That are free for file data.
  };
  // Returns when to call again.
  Instant work(const Outlook& outlook);
  bool take_nudge() { return std::exchange(is_nudged_, false); }  // `work` is due earlier.
  void issued(const Patch& patch);
  // Sends them with a patch that changes nothing, and keeps them until that is safe.
  void carry(std::vector<ChunkId> chunks);
  bool may_show();  // These two as in Pantry.
  void will_show() { pantry_.will_show(); }

  enum class Room : std::uint8_t { free, coming, none };
  [[nodiscard]] Room room_to_write() const;
  [[nodiscard]] bool is_making_room() const { return is_crowded() && !evictor_.was_stuck(); }
  [[nodiscard]] bool has_room_to_spare() const { return taken_bytes() < budget_.line(); }
  [[nodiscard]] bool has_room_to_keep() const;  // A chunk that arrives.
  // A deleted file that is open has bytes that are not here. Servers keep them while this node
  // retires nothing.
  [[nodiscard]] bool holds_retirement() const { return !parts_.chunks.absent_pins().empty(); }

  [[nodiscard]] CacheStatus status() const;
  [[nodiscard]] const Budget& budget() const { return budget_; }
  [[nodiscard]] Supply supply() const;
  Pins& pins() { return pins_; }
  [[nodiscard]] const Pins& pins() const { return pins_; }
  Pantry& pantry() { return pantry_; }
  [[nodiscard]] const Unsent& unsent() const { return unsent_; }

  [[nodiscard]] bool is_owed(const ChunkId& id) const override { return unsent_.contains(id); }
  bool damaged(const ChunkId& id) override;
  void destroyed(const ChunkId& id) override;
  void released(const ChunkId& id) override;
  void will_read(const View& tree, Id inode, std::uint64_t offset, std::size_t length) override;
  void closed(const View& tree, Id inode, bool was_read) override;

 private:
  [[nodiscard]] std::uint64_t used_bytes() const;
  [[nodiscard]] std::uint64_t taken_bytes() const;
  [[nodiscard]] std::uint64_t unkept_bytes() const;
  [[nodiscard]] std::uint64_t max_lead_bytes() const;
  [[nodiscard]] bool is_overkept() const;
  [[nodiscard]] bool is_crowded() const;
  bool evict();
  void fetch_for_orphans(const Supply& supply);

  Parts parts_;
  std::uint64_t size_bytes_ = 0;
  std::size_t max_segment_bytes_;
  Budget budget_;  // Of less than the size, if the disk is short.
  Unsent unsent_;
  Pins pins_;
  Pantry pantry_;
  Evictor evictor_;
  ReadAhead read_ahead_;
  WalkAhead walk_ahead_;

  std::set<std::uint64_t> broken_patches_;  // Each has lost a chunk, so it will never be safe.
  bool is_nudged_ = false;
  bool can_deliver_ = false;
  Instant progressed_;                      // When there last was room, or bytes became safe.
  Instant next_look_;                       // Of an evictor that is stuck.
  std::optional<std::uint64_t> barren_at_;  // The stored bytes, when a round last dropped nothing.
  std::uint64_t hits_ = 0;
  std::uint64_t misses_ = 0;
};

}  // namespace patchfs
