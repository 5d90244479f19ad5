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
      slicer_(key, tuning.chunk_bytes) {}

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

Writer::Held& Writer::hold(FileId file) {
  flush();
  return held_.emplace(Held{
      .file = file, .inode = files_.find(file)->inode, .due = clock_.now() + tuning_.join_delay});
}

// A file that comes back to life shares its inode's id with its orphan, and `amend` goes by id.
void Writer::flush_if_orphan() {
  if (files_.find(held_->file)->orphan) flush();
}

void Writer::write(FileId file, std::optional<std::uint64_t> offset, ByteView bytes) {
  files_.spoil_others(file);
  issue_surplus();
  const bool joins = holds_bytes_of(file) && !held_->then && held_->runs->add(offset, bytes);
  if (!joins) hold(file).runs.emplace(offset, bytes);
  held_->has_grown = joins;
  held_->time = held_->written = clock_.wall();
  if (!joins) flush_if_orphan();
}

// Not part of the write that brought it, so that it overlaps with the program's next write.
void Writer::issue_surplus() {
  if (!held_ || !std::exchange(held_->has_grown, false)) return;
  Runs& runs = *held_->runs;
  if (runs.bytes() < tuning_.join_bytes && runs.all().size() < tuning_.join_runs) return;

  // The tail stays, so that where chunks end depends on the content alone. But an append is never
  // split, and a write that went back must not be seen before the tail that it followed.
  if (!runs.is_stream()) return flush();
  const Run& run = runs.all().front();
  Stored stored;
  store(run, slicer_.take_ended(run.bytes), stored);
  runs.drop_front(total_length(stored.extents));
  if (!stored.extents.empty()) issue_data(*held_, std::move(stored), std::nullopt);
  held_->due = clock_.now() + tuning_.join_delay;
}

void Writer::set_attributes(FileId file, const NewAttributes& attributes) {
  files_.spoil_others(file);
  const bool joins = held_ && held_->file == file && !(held_->runs && held_->runs->are_appends());
  Held& held = joins ? *held_ : hold(file);
  if (!held.then) held.then = {.inode = held.inode};
  if (attributes.permissions) held.then->permissions = attributes.permissions;
  if (attributes.uid) held.then->uid = attributes.uid;
  if (attributes.gid) held.then->gid = attributes.gid;
  if (attributes.atime) held.then->atime = attributes.atime;
  if (attributes.mtime) held.then->mtime = attributes.mtime;
  held.time = clock_.wall();
  if (!joins) flush_if_orphan();
}

void Writer::store(const Run& run, const std::vector<Slicer::Slice>& slices, Stored& stored) {
  std::size_t done = 0;
  for (const auto& [length, id] : slices) {
    const ByteView bytes = ByteView(run.bytes).substr(done, length);
    Extent extent{run.offset + done, static_cast<std::uint32_t>(length)};
    if (length <= tuning_.tiny_bytes) {
      extent.tiny = key_.seal(bytes);
    } else {
      extent.chunk = id;
      if (chunks_.add(bytes, id)) stored.fresh.push_back(id);
    }
    stored.extents.push_back(std::move(extent));
    done += length;
  }
}

void Writer::issue_data(const Held& held, Stored stored, const std::optional<SetAttributes>& then) {
  auto& [extents, fresh] = stored;
  const File* file = files_.find(held.file);
  const View& tree = file == nullptr ? queue_.tree() : files_.tree_of(*file);
  const auto inode = load<Inode>(tree, held.inode);
  if (held.runs->are_appends()) {
    return dispatch(held.file, Append{held.inode, inode.version, std::move(extents)}, held.time,
                    std::move(fresh));
  }
  const auto version = load<Version>(tree, inode.version);
  const std::uint64_t from = extents.front().at;
  const std::uint64_t until = extents.back().end();
  const bool is_scattered = total_length(extents) < until - from;
  Write write{.inode = held.inode,
              .saw = saw_of(inode, version),
              .offset = from,
              .length = until - from,
              .extents = std::move(extents),
              .size = std::max(version.size, until),
              .scattered = is_scattered,
              .then = then};
  if (held.written != held.time && !(then && then->mtime)) write.mtime = held.written;
  dispatch(held.file, std::move(write), held.time, std::move(fresh));
}

void Writer::flush() {
  if (!held_) return;
  const Held held = *std::exchange(held_, std::nullopt);
  if (!held.runs) return dispatch(held.file, *held.then, held.time);
  if (!held.runs->is_stream()) slicer_.start_anew();
  Stored stored;
  for (const Run& run : held.runs->all()) store(run, slicer_.take_all(run.bytes), stored);
  issue_data(held, std::move(stored), held.then);
}

void Writer::flush(Id inode) {
  if (held_ && held_->inode == inode) flush();
}

std::optional<Instant> Writer::tick() {
  issue_surplus();
  if (held_ && clock_.now() >= held_->due) flush();
  // While the program makes its next call.
  if (held_ && held_->runs && held_->runs->is_stream())
    slicer_.advance(held_->runs->all().front().bytes);
  return held_ ? std::optional(held_->due) : std::nullopt;
}

bool Writer::holds_bytes_of(FileId file) const { return held_bytes() > 0 && held_->file == file; }

std::size_t Writer::held_bytes() const { return held_ && held_->runs ? held_->runs->bytes() : 0; }

std::uint64_t Writer::replaced_bytes(Id inode, const Run& run) const {
  if (!run.replaced_bytes) {
    const View& tree = queue_.tree();
    const Id map = load<Version>(tree, load<Inode>(tree, inode).version).map;
    run.replaced_bytes = total_length(read_extents(tree, map, run.offset, run.end()));
  }
  return *run.replaced_bytes;
}

void Writer::amend_by_runs(Stat& stat) const {
  const Runs& runs = *held_->runs;
  stat.mtime = held_->written;
  stat.filled_bytes += runs.bytes();
  if (runs.are_appends()) {
    stat.size += runs.bytes();
    return;
  }
  for (const Run& run : runs.all()) {
    if (run.offset < stat.size) stat.filled_bytes -= replaced_bytes(held_->inode, run);
  }
  stat.size = std::max(stat.size, runs.all().back().end());
}

void Writer::amend(Id inode, Stat& stat) const {
  if (!held_ || held_->inode != inode) return;
  stat.ctime = held_->time;
  if (held_->runs) amend_by_runs(stat);
  if (!held_->then) return;
  const SetAttributes& set = *held_->then;
  if (set.permissions) stat.mode = (stat.mode & S_IFMT) | *set.permissions;
  stat.uid = set.uid.value_or(stat.uid);
  stat.gid = set.gid.value_or(stat.gid);
  stat.atime = set.atime.value_or(stat.atime);
  stat.mtime = set.mtime.value_or(stat.mtime);
}

}  // namespace patchfs
