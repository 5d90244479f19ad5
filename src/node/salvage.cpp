#include "node/salvage.h"

#include <algorithm>

#include "node/state.h"
#include "tree/extents.h"
#include "tree/graves.h"

namespace patchfs {
namespace {

constexpr std::size_t kSliceChunks = 64;
constexpr std::size_t kAskedChunks = 16;
constexpr std::size_t kSliceLinks = 64;
constexpr Duration kFetchPatience = std::chrono::seconds(10);

}  // namespace

Salvage::Salvage(Node& former, Node& node)
    : former_(*former.state_),
      state_(*node.state_),
      past_({former_.logs, former.tree()}, {state_.logs, node.tree()}),
      graft_(former.tree(), past_, state_.queue, state_.environment.clock) {
  const CommonPast::Side then{former_.logs, former.tree()};
  const CommonPast::Side volume{state_.logs, node.tree()};
  findings_.is_partial |= past_.doubt(then, superseded_incarnation(former_.store.rows()), volume);
  findings_.is_partial |= past_.anticipate(then, volume);
  if (state_.cache) hold_ = node.hold_retirement();
  const auto has_unsent = [&](const auto& log) {
    return log.second.shown > past_.length_of(log.first);
  };
  if (std::ranges::none_of(former_.logs.all(), has_unsent)) return;
  if (node.self().keyless) {
    findings_.is_partial = true;
    phase_ = Phase::done;
  }
  directories_.push_back(kRoot);
}

Salvage::~Salvage() {
  for (const ChunkId& chunk : pinned_) state_.chunks.unpin(chunk);
}

Instant Salvage::now() const { return state_.environment.clock.now(); }

Salvage::Findings Salvage::findings() const {
  Findings findings = findings_;
  findings.brought = graft_.counts();
  for (const Id copy : graft_.holed()) {
    if (is_live(state_.queue.tree(), copy))
      findings.holed.push_back(state_.spelling().path_of(copy));
  }
  return findings;
}

void Salvage::guarded(absl::FunctionRef<void()> read) {
  try {
    read();
  } catch (const StoreDamaged&) {
    findings_.is_partial = true;
  }
}

Result<void> Salvage::advance() {
  if (const std::optional<Error>& error = state_.pacer.error()) return fail(*error);
  if (state_.is_congested()) return {};
  if (state_.cache && phase_ == Phase::chunks && state_.cache->is_making_room()) return {};
  if (state_.is_full() && phase_ == Phase::chunks && !files_.empty()) {
    return fail(std::errc::no_space_on_device, "the disk is full");
  }
  bool is_over = false;
  switch (phase_) {
    case Phase::reuse: is_over = reuse_chunks(); break;
    case Phase::survey: is_over = survey(); break;
    case Phase::chunks: is_over = copy_chunks(); break;
    case Phase::patches: is_over = repeat_patches(); break;
    case Phase::links: is_over = bring_links(); break;
    case Phase::pins: is_over = carry_pins(); break;
    case Phase::done: return {};
  }
  if (is_over) phase_ = Phase{static_cast<std::uint8_t>(static_cast<int>(phase_) + 1)};
  state_.work_due = {};
  return {};
}

// Whether this node holds it now.
bool Salvage::take_chunk(const ChunkId& chunk) {
  if (state_.chunks.holds(chunk)) return true;
  Result<Bytes> sealed = fail(std::errc::io_error);
  guarded([&] { sealed = former_.chunks.read_sealed(chunk); });
  return sealed && state_.chunks.add_sealed(*sealed);
}

// What is on this disk need not cross the network again.
bool Salvage::reuse_chunks() {
  std::vector<ChunkId> chunks;
  if (state_.cache) {
    guarded([&] { chunks = former_.chunks.known(last_chunk_, kSliceChunks); });
  } else {
    chunks = state_.chunks.missing(last_chunk_, kSliceChunks);
  }
  if (chunks.empty() || (state_.is_full() && !state_.cache)) return true;
  for (const ChunkId& chunk : chunks) {
    if (state_.cache) {
      guarded([&] { reuse_in_cache(chunk); });
    } else {
      take_chunk(chunk);
    }
  }
  last_chunk_ = chunks.back();
  return false;
}

void Salvage::reuse_in_cache(const ChunkId& chunk) {
  if (!former_.cache || !state_.chunks.is_retained(chunk)) return;
  // The volume may have taken a patch whose bytes no server has yet.
  const bool is_owed = former_.cache->is_owed(chunk);
  const bool has_room =
      state_.cache->has_room_to_spare() &&
      state_.room_for_data() > former_.cache->status().unsent_bytes + kMinCacheBytes / 2;
  if ((is_owed || has_room) && take_chunk(chunk) && is_owed) state_.cache->carry({chunk});
}

// Others have deleted or replaced it, and it was never this cache's to keep.
bool Salvage::is_gone(const ChunkId& chunk) const {
  return former_.cache && !former_.cache->is_owed(chunk) && state_.fetcher.is_lost(chunk) &&
         state_.replicator.reaches_all_servers();
}

bool Salvage::carry_pins() {
  if (!former_.cache || !state_.cache) return true;
  const Pins& pins = former_.cache->pins();
  for (const auto& pin : pins.all()) {
    std::optional<Id> link;
    if (is_live(state_.queue.tree(), pin.first)) link = pin.first;
    guarded([&] {
      for (const Bytes& path : pins.paths_of(pin.first, former_.spelling()))
        link = link ? link : state_.spelling().link_of(path);
    });
    if (link) state_.cache->pins().add(*link);
  }
  state_.cache->pantry().survey_anew();
  return true;
}

bool Salvage::survey() {
  for (std::size_t surveyed = 0; surveyed < kSliceLinks && !directories_.empty(); ++surveyed) {
    const Id directory = directories_.back();
    directories_.pop_back();
    for (const Entry& entry : entries_of(directory)) guarded([&] { survey_link(entry); });
  }
  return directories_.empty();
}

// A name that damage hides must not cost those after it.
std::vector<Salvage::Entry> Salvage::entries_of(Id directory) {
  std::vector<Entry> entries;
  guarded([&] {
    findings_.is_partial |= former_.environment.database.read_past_gaps([&] {
      scan_group(former_.queue.tree(), directory, Kind::entry, [&](Row row) {
        entries.push_back({Bytes(row.key), key_part<Id>(row.value)});
        return true;
      });
    });
  });
  return entries;
}

void Salvage::survey_link(const Entry& entry) {
  const View& tree = former_.queue.tree();
  const Id id = entry.link;
  const auto link = load<Link>(tree, id);
  if (link.died || entry_key(id, link) != entry.key) throw StoreDamaged("an entry is stale");
  const auto inode = load<Inode>(tree, link.inode);
  if (!is_valid_mode(inode.mode) || !is_sealed_name(link.place.name)) {
    throw StoreDamaged("a file's rows are missing");
  }
  if (inode.is_directory()) {
    directories_.push_back(id);
    if (!past_.includes(link.stamp)) graft_.plan(id);
    return;
  }
  const std::optional<Version> version = find<Version>(tree, inode.version);
  if (!version) throw StoreDamaged("a file's rows are missing");
  if (past_.includes(link.stamp) && past_.includes(*version)) return;
  const Extents extents = content_of(tree, *version);
  if (total_length(extents) != version->filled) throw StoreDamaged("a file's rows are missing");
  const bool has_unsent_bytes = !past_.includes_bytes(tree, *version);
  if (past_.includes(link.stamp) && !has_unsent_bytes) return;
  // Damage must show before anything is deleted to make way for this file.
  scan_group(tree, link.inode, Kind::xattr, [](Row /*xattr*/) { return true; });
  // A cache need not hold what the volume's file has: servers keep that until it retires more.
  std::set<ChunkId> kept;
  if (state_.cache && load<Inode>(state_.queue.tree(), link.inode).names > 0) {
    for_each_portion(state_.queue.tree(), link.inode, 0, UINT64_MAX,
                     [&](const Portion& portion) { kept.insert(portion.chunk); });
    if (!has_unsent_bytes) {
      // Only its name is new. Its old bytes matter only if the file is deleted in the next moment.
      for (const Extent& extent : extents) {
        if (extent.chunk && !state_.chunks.is_retained(*extent.chunk) &&
            !former_.chunks.holds(*extent.chunk))
          graft_.do_without(*extent.chunk);
      }
      return graft_.plan(id);
    }
  }
  File& file = files_.emplace_back(id);
  file.has_unsent_bytes = has_unsent_bytes;
  for (const Extent& extent : extents) {
    if (extent.chunk && !kept.contains(*extent.chunk)) file.chunks.push_back(*extent.chunk);
  }
}

bool Salvage::copy_chunks() {
  for (std::size_t turns = 0; turns < kSliceChunks && !files_.empty(); ++turns) {
    File& file = files_.front();
    if (file.chunks.empty()) {
      graft_.plan(file.link);
      files_.pop_front();
      continue;
    }
    const ChunkId chunk = file.chunks.back();
    if (!asked_) state_.chunks.pin(pinned_.emplace_back(chunk));
    if (take_chunk(chunk)) {
      file.chunks.pop_back();
    } else if (is_gone(chunk)) {
      state_.chunks.unpin(chunk);
      pinned_.pop_back();
      graft_.do_without(chunk);
      file.has_unsent_bytes ? file.chunks.pop_back() : files_.pop_front();
    } else if (!state_.fetcher.is_lost(chunk) && now() - asked_.value_or(now()) < kFetchPatience) {
      asked_ = asked_.value_or(now());
      for (const ChunkId& next :
           std::span(file.chunks).last(std::min(file.chunks.size(), kAskedChunks))) {
        if (next == chunk || (former_.cache && !former_.cache->is_owed(next)))
          state_.fetcher.hurry(next);
      }
      return false;
    } else {
      const Spelling spelling(former_.queue.tree(), *state_.environment.key, former_.logs);
      guarded([&] { findings_.unreadable.push_back(spelling.path_of(file.link)); });
      files_.pop_front();
    }
    asked_.reset();
  }
  return files_.empty();
}

bool Salvage::repeat_patches() {
  for (const auto& [node, log] : former_.logs.all()) {
    const std::uint64_t first = std::max(past_.length_of(node), log.dropped) + 1;
    for (std::uint64_t number = first; number <= std::min(log.shown, log.held); ++number) {
      Patch patch;
      guarded([&, author = node] { patch = former_.logs.patch(author, number); });
      graft_.repeat_attributes(patch);
    }
  }
  repeat_deletions();
  return true;
}

bool Salvage::bring_links() {
  bool has_more = true;
  for (std::size_t turns = 0; turns < kSliceLinks && has_more; ++turns) {
    guarded([&] { has_more = graft_.bring_next(); });
  }
  if (has_more) return false;
  // Files may have moved out of them since.
  for (const Id directory : deleted_directories_) graft_.repeat_deletion(directory);
  return true;
}

// Only a grave proves a deletion: a row may also be absent because the database is damaged.
void Salvage::repeat_deletions() {
  const View& tree = former_.queue.tree();
  std::vector<Id> links;
  guarded([&] {
    scan_graves(tree, {}, kEndOfTime, [&](const Stamp& stamp, Id id) {
      if (past_.includes(stamp)) return true;
      const auto link = load<Link>(tree, id);
      // A copy that went only for being like its winner may be the last of those bytes by now.
      const auto version = load<Version>(tree, load<Inode>(tree, link.inode).version);
      const bool was_tidied =
          version.is_within(version.covered) && !version.is_within(version.covered_by_user);
      if (link.died == stamp && !link.alias && !was_tidied) links.push_back(id);
      return true;
    });
  });
  if (findings_.is_partial || !findings_.unreadable.empty()) return;
  for (const Id link : links) {
    guarded([&] {
      graft_.repeat_deletion(link);
      if (load<Link>(tree, link).is_directory()) deleted_directories_.push_back(link);
    });
  }
}

}  // namespace patchfs
