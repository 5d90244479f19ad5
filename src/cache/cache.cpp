#include "cache/cache.h"

#include <algorithm>

#include "core/units.h"

namespace patchfs {
namespace {

using namespace std::chrono_literals;

constexpr std::uint64_t kMaxLeadBytes = 64 * kMiB;
constexpr std::uint64_t kMaxUsedAtCloseBytes = 64 * kMiB;
constexpr Duration kWritersPatience = 60s;  // With nothing becoming safe.
constexpr Duration kStuckRest = 1s;
constexpr Duration kStuckRestPerSegment = 20ms;

std::uint64_t less(std::uint64_t from, std::uint64_t bytes) { return from - std::min(from, bytes); }

}  // namespace

Cache::Cache(const Parts& parts, std::uint64_t size_bytes, std::size_t max_segment_bytes)
    : parts_(parts),
      max_segment_bytes_(max_segment_bytes),
      unsent_(parts.rows, parts.chunks),
      pins_(parts.rows, parts.queue.tree()),
      pantry_(parts.queue, pins_, parts.chunks, parts.clock),
      evictor_(parts.rows, parts.chunks, pins_, unsent_),
      walk_ahead_(parts.clock),
      progressed_(parts.clock.now()) {
  parts.chunks.set_keeper(*this);
  PATCHFS_ASSERT(resize(size_bytes).has_value());
}

Result<void> Cache::resize(std::uint64_t size_bytes) {
  const Budget budget{size_bytes};
  if (size_bytes < size_bytes_ && pantry_.bytes() > budget.pinned()) {
    return fail(std::errc::no_space_on_device,
                "{} is pinned, and a cache of {} can pin {}\nUnpin something first.",
                format_size(pantry_.bytes()), format_size(size_bytes),
                format_size(budget.pinned()));
  }
  size_bytes_ = size_bytes;
  budget_ = budget;
  parts_.chunks.set_segment_bytes(std::min<std::uint64_t>(budget.segment(), max_segment_bytes_));
  pantry_.survey_soon();
  return {};
}

std::uint64_t Cache::used_bytes() const {
  const ChunkStore::Usage usage = parts_.chunks.usage();
  return usage.stored_bytes + usage.unfrozen_bytes + usage.frozen_bytes;
}

// A commit writes its chunks before it removes the segments that were dropped for them.
std::uint64_t Cache::taken_bytes() const {
  return used_bytes() + parts_.chunks.usage().dropped_bytes;
}

std::uint64_t Cache::unkept_bytes() const {
  return less(budget_.line(), std::min(pantry_.here_bytes(), budget_.pinned()) + unsent_.bytes());
}

std::uint64_t Cache::max_lead_bytes() const { return std::min(unkept_bytes() / 4, kMaxLeadBytes); }

Supply Cache::supply() const {
  return {parts_.chunks, parts_.fetcher, less(budget_.ceiling(), taken_bytes())};
}

bool Cache::has_room_to_keep() const { return taken_bytes() < budget_.size_bytes; }

bool Cache::is_overkept() const {
  return unsent_.bytes() >= budget_.kept() - std::min(pantry_.here_bytes(), budget_.pinned());
}

bool Cache::is_crowded() const { return taken_bytes() >= budget_.ceiling(); }

Cache::Room Cache::room_to_write() const {
  if (!is_overkept() && !is_crowded()) return Room::free;
  const ChunkStore::Usage usage = parts_.chunks.usage();
  const bool is_evicting = !evictor_.was_stuck() || usage.doomed_bytes + usage.dropped_bytes > 0;
  const bool is_coming = (unsent_.bytes() > 0 && can_deliver_) || (!is_overkept() && is_evicting);
  return is_coming && parts_.clock.now() - progressed_ < kWritersPatience ? Room::coming
                                                                          : Room::none;
}

void Cache::issued(const Patch& patch) {
  if (extents_of(patch).empty()) {
    for (const ChunkId& chunk : patch.chunks)
      unsent_.add({.chunk = chunk, .bytes = kUsualChunkBytes}, patch.id.number);
  }
  for (const Extent& extent : extents_of(patch)) {
    if (extent.chunk) unsent_.add(portion_of({}, extent), patch.id.number);
  }
  pantry_.issued(patch);
  is_nudged_ = true;
}

void Cache::carry(std::vector<ChunkId> chunks) {
  if (!chunks.empty()) parts_.queue.issue(Settings{}, parts_.clock.wall(), std::move(chunks));
}

bool Cache::may_show() {
  const Supply now = supply();
  // Missing bytes never stall a log for good.
  return pantry_.may_show(
             now, pantry_.bytes() > budget_.pinned() ? 0 : less(budget_.kept(), unsent_.bytes())) ||
         (!now.has_room() && evictor_.was_stuck());
}

bool Cache::damaged(const ChunkId& id) {
  pantry_.survey_soon();
  is_nudged_ = true;
  return unsent_.contains(id) || pins_.is_claimed(id);
}

// Nothing is left to keep, and what waits to be safe behind it must not wait for ever.
void Cache::destroyed(const ChunkId& id) {
  if (!damaged(id)) return;
  const std::optional<std::uint64_t> patch = unsent_.remove(id);
  if (patch && parts_.chunks.is_retained(id)) broken_patches_.insert(*patch);
  released(id);
}

void Cache::released(const ChunkId& id) {
  unsent_.remove(id);
  evictor_.forget(id);
  pins_.drop_claims(id);
}

void Cache::will_read(const View& tree, Id inode, std::uint64_t offset, std::size_t length) {
  const bool goes_on = read_ahead_.note(tree, inode, offset, length, max_lead_bytes());
  bool waits = false;
  bool is_unforeseen = false;
  for_each_portion(tree, inode, offset, offset + length, [&](const Portion& portion) {
    // One pass through a file uses each chunk once, in however many reads.
    if (!goes_on || portion.at >= offset) evictor_.use(portion.chunk);
    if (parts_.chunks.holds(portion.chunk)) return;
    waits = true;
    is_unforeseen |= !parts_.fetcher.is_asked(portion.chunk);
  });
  ++(waits ? misses_ : hits_);
  is_nudged_ = true;
  if (offset == 0) walk_ahead_.note(tree, inode, is_unforeseen, max_lead_bytes());
}

void Cache::closed(const View& tree, Id inode, bool was_read) {
  read_ahead_.stop(inode);
  if (was_read) return;
  // The files that are used most are the ones whose reads the kernel answers by itself.
  for_each_portion(tree, inode, 0, kMaxUsedAtCloseBytes, [&](const Portion& portion) {
    if (parts_.chunks.holds(portion.chunk) && !unsent_.contains(portion.chunk))
      evictor_.use(portion.chunk);
  });
}

// If they are few, so that retiring can go on.
void Cache::fetch_for_orphans(const Supply& supply) {
  const absl::btree_set<ChunkId>& absent = parts_.chunks.absent_pins();
  if (absent.size() * kUsualChunkBytes > max_lead_bytes()) return;
  for (const ChunkId& chunk : absent) {
    if (!supply.is_lost(chunk) && !supply.ask({.chunk = chunk, .bytes = kUsualChunkBytes})) return;
  }
}

// True if there is more to do at once.
bool Cache::evict() {
  const ChunkStore::Usage usage = parts_.chunks.usage();
  const std::uint64_t coming_bytes = std::min(parts_.fetcher.wanted_bytes(), max_lead_bytes());
  if (less(used_bytes() + coming_bytes, usage.doomed_bytes + usage.moving_bytes) <= budget_.line())
    return false;
  const Instant now = parts_.clock.now();
  if (now >= next_look_) evictor_.unstick();
  // What is not yet in a segment may be the very thing to evict.
  const bool is_pressed = less(usage.stored_bytes, usage.doomed_bytes) > budget_.line();
  if (evictor_.is_stuck() || (!is_pressed && barren_at_ == usage.stored_bytes)) return false;
  // Or pins that have outgrown the cache would leave no room to write.
  const std::uint64_t pinned_bytes =
      pantry_.bytes() > budget_.pinned() && budget_.size_bytes == size_bytes_ ? budget_.pinned()
                                                                              : UINT64_MAX;
  if (!evictor_.step({unkept_bytes() / 2, pinned_bytes})) {
    barren_at_ = usage.stored_bytes;
    if (is_pressed) evictor_.try_harder();
  }
  next_look_ = now + kStuckRest + kStuckRestPerSegment * (usage.stored_bytes / max_segment_bytes_);
  return true;
}

Instant Cache::work(const Outlook& outlook) {
  const Instant now = parts_.clock.now();
  budget_ = {std::min(size_bytes_, taken_bytes() + outlook.disk_bytes)};
  for (const std::uint64_t number : std::exchange(broken_patches_, {}))
    carry(unsent_.of_patch(number));
  const bool has_released = unsent_.release(outlook.safe);
  if (has_released) {
    evictor_.unstick();
    barren_at_.reset();
  }
  const bool could_deliver = std::exchange(can_deliver_, outlook.can_deliver);
  if (has_released || !could_deliver || (!is_overkept() && !is_crowded())) progressed_ = now;

  const Supply room = supply();
  read_ahead_.tend(room);
  const bool is_walking = walk_ahead_.tend(parts_.queue.tree(), room);
  fetch_for_orphans(room);
  const Instant wake = pantry_.work(room, budget_.pinned());
  const bool is_evicting = evict();
  return has_released || is_walking || is_evicting ? now : wake;
}

CacheStatus Cache::status() const {
  return {.size_bytes = size_bytes_,
          .used_bytes = used_bytes(),
          .pinned_bytes = pantry_.bytes(),
          .pinned_here_bytes = pantry_.here_bytes(),
          .pin_limit_bytes = budget_.pinned(),
          .unsent_bytes = unsent_.bytes(),
          .hits = hits_,
          .misses = misses_,
          .is_full = room_to_write() == Room::none};
}

}  // namespace patchfs
