#include "volume/writer.h"

#include <algorithm>

#include "tree/extents.h"

namespace patchfs {

Saw saw_of(const Inode& inode, const Version& version) { return {inode.version, version.appends}; }

Writer::Writer(Queue& queue, Files& files, ChunkStore& chunks, const VolumeKey& key,
               const Clock& clock, const VolumeTuning& tuning)
    : queue_(queue),
      files_(files),
      chunks_(chunks),
      key_(key),
      clock_(clock),
      tuning_(tuning),
      chunker_(key.chunker_seed(), tuning.chunk_bytes) {}

Id Writer::issue(Change change) {
  flush();
  return queue_.issue(std::move(change), clock_.wall());
}

void Writer::issue(FileId file, Change change) {
  files_.spoil_others(file);
  flush();
  dispatch(file, std::move(change), clock_.wall());
}

void Writer::dispatch(FileId id, Change change, Time time, std::vector<ChunkId> fresh) {
  const File* file = files_.find(id);
  if (file == nullptr || !file->orphan) {
    queue_.issue(std::move(change), time, std::move(fresh));
    return;
  }
  file->orphan->edit(std::move(change), time);
  if (file->orphan->has_diverged()) files_.detach(id);
}

template <class Call>
Call* Writer::held_for(FileId file) {
  return held_ && held_->file == file ? std::get_if<Call>(&held_->call) : nullptr;
}

void Writer::hold(FileId file, std::variant<Runs, NewAttributes> call) {
  flush();
  held_ = {file, files_.find(file)->inode, clock_.wall(), clock_.now() + tuning_.join_delay,
           std::move(call)};
  // A file that comes back to life shares its inode's id with its orphan, and `amend` goes by id.
  if (files_.find(file)->orphan) flush();
}

void Writer::write(FileId file, std::optional<std::uint64_t> offset, ByteView bytes) {
  files_.spoil_others(file);
  issue_surplus();
  Runs* runs = held_for<Runs>(file);
  if (runs == nullptr || !runs->add(offset, bytes)) {
    hold(file, Runs(offset, bytes));
    return;
  }
  held_->has_grown = true;
  held_->time = clock_.wall();
}

// Not part of the write that brought it, so that hashing overlaps with the program's next write.
void Writer::issue_surplus() {
  Runs* runs = held_ ? std::get_if<Runs>(&held_->call) : nullptr;
  if (runs == nullptr || !std::exchange(held_->has_grown, false)) return;
  if (runs->bytes() < tuning_.join_bytes && runs->all().size() < tuning_.join_runs) return;

  // The tail stays, so that where chunks end depends on the content alone. But an append is never
  // split, and a write that went back must not be seen before the tail that it followed.
  if (!runs->is_stream()) return flush();
  runs->drop_front(issue_data(*held_, *runs, false));
  held_->due = clock_.now() + tuning_.join_delay;
}

void Writer::set_attributes(FileId file, const NewAttributes& attributes) {
  files_.spoil_others(file);
  NewAttributes* held = held_for<NewAttributes>(file);
  if (held == nullptr) {
    hold(file, attributes);
    return;
  }
  if (attributes.permissions) held->permissions = attributes.permissions;
  if (attributes.uid) held->uid = attributes.uid;
  if (attributes.gid) held->gid = attributes.gid;
  if (attributes.atime) held->atime = attributes.atime;
  if (attributes.mtime) held->mtime = attributes.mtime;
  held_->time = clock_.wall();
}

Extent Writer::store(std::uint64_t at, ByteView chunk, std::vector<ChunkId>& fresh) {
  Extent extent{at, static_cast<std::uint32_t>(chunk.size())};
  if (chunk.size() <= tuning_.tiny_bytes) {
    extent.tiny = key_.seal(chunk);
  } else {
    const ChunkStore::Added added = chunks_.add(chunk);
    extent.chunk = added.id;
    if (added.fresh) fresh.push_back(added.id);
  }
  return extent;
}

// Returns how many bytes it issued: all, or those of a stream up to the last boundary between
// chunks.
std::size_t Writer::issue_data(const Held& held, const Runs& runs, bool whole) {
  Extents extents;
  std::vector<ChunkId> fresh;
  for (const Run& run : runs.all()) {
    for (ByteView rest = run.bytes; !rest.empty();) {
      const std::size_t length = chunker_.cut(rest);
      if (!whole && length == rest.size()) break;
      extents.push_back(store(run.end() - rest.size(), rest.substr(0, length), fresh));
      rest.remove_prefix(length);
    }
  }
  const std::size_t done = total_length(extents);
  if (done == 0) return 0;

  const File* file = files_.find(held.file);
  const View& tree = file == nullptr ? queue_.tree() : files_.tree_of(*file);
  const auto inode = load<Inode>(tree, held.inode);
  if (runs.are_appends()) {
    dispatch(held.file, Append{held.inode, inode.version, std::move(extents)}, held.time,
             std::move(fresh));
    return done;
  }
  const auto version = load<Version>(tree, inode.version);
  const std::uint64_t from = extents.front().at;
  const std::uint64_t until = extents.back().end();
  Write write{.inode = held.inode,
              .saw = saw_of(inode, version),
              .offset = from,
              .length = until - from,
              .extents = std::move(extents),
              .size = std::max(version.size, until),
              .scattered = done < until - from};
  dispatch(held.file, std::move(write), held.time, std::move(fresh));
  return done;
}

void Writer::flush() {
  if (!held_) return;
  const Held held = *std::exchange(held_, std::nullopt);
  if (const auto* runs = std::get_if<Runs>(&held.call)) {
    issue_data(held, *runs, true);
    return;
  }
  const auto& set = std::get<NewAttributes>(held.call);
  dispatch(held.file,
           SetAttributes{held.inode, set.permissions, set.uid, set.gid, set.atime, set.mtime},
           held.time);
}

void Writer::flush(Id inode) {
  if (held_ && held_->inode == inode) flush();
}

std::optional<Instant> Writer::tick() {
  issue_surplus();
  if (held_ && clock_.now() >= held_->due) flush();
  return held_ ? std::optional(held_->due) : std::nullopt;
}

bool Writer::holds_bytes_of(FileId file) const { return held_bytes() > 0 && held_->file == file; }

std::size_t Writer::held_bytes() const {
  const Runs* runs = held_ ? std::get_if<Runs>(&held_->call) : nullptr;
  return runs == nullptr ? 0 : runs->bytes();
}

std::uint64_t Writer::replaced_bytes(Id inode, const Run& run) const {
  if (!run.replaced_bytes) {
    const View& tree = queue_.tree();
    const Id map = load<Version>(tree, load<Inode>(tree, inode).version).map;
    run.replaced_bytes = total_length(read_extents(tree, map, run.offset, run.end()));
  }
  return *run.replaced_bytes;
}

void Writer::amend(Id inode, Stat& stat) const {
  if (!held_ || held_->inode != inode) return;
  stat.ctime = held_->time;
  if (const auto* runs = std::get_if<Runs>(&held_->call)) {
    stat.mtime = held_->time;
    stat.filled_bytes += runs->bytes();
    if (runs->are_appends()) {
      stat.size += runs->bytes();
      return;
    }
    for (const Run& run : runs->all()) {
      if (run.offset < stat.size) stat.filled_bytes -= replaced_bytes(inode, run);
    }
    stat.size = std::max(stat.size, runs->all().back().end());
    return;
  }
  const auto& set = std::get<NewAttributes>(held_->call);
  if (set.permissions) stat.mode = (stat.mode & S_IFMT) | *set.permissions;
  stat.uid = set.uid.value_or(stat.uid);
  stat.gid = set.gid.value_or(stat.gid);
  stat.atime = set.atime.value_or(stat.atime);
  stat.mtime = set.mtime.value_or(stat.mtime);
}

}  // namespace patchfs
