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

void Writer::hold(FileId file, std::variant<Data, NewAttributes> call) {
  flush();
  held_ = {file, files_.find(file)->inode, clock_.wall(), clock_.now() + tuning_.join_delay,
           std::move(call)};
  // A file that comes back to life shares its inode's id with its orphan, and `amend` goes by id.
  if (files_.find(file)->orphan) flush();
}

void Writer::write(FileId file, std::optional<std::uint64_t> offset, ByteView bytes) {
  files_.spoil_others(file);
  issue_surplus();
  Data* data = held_for<Data>(file);
  const auto adjoins = [&](const Data& held) {
    if (!offset || !held.offset) return offset == held.offset;
    return *offset >= *held.offset && *offset - *held.offset <= held.bytes.size();
  };
  if (data == nullptr || !adjoins(*data)) {
    hold(file, Data{offset, Bytes(bytes)});
    return;
  }
  const std::size_t at = offset ? *offset - data->offset.value_or(0) : data->bytes.size();
  data->in_order &= at == data->bytes.size();
  data->bytes.replace(at, bytes.size(), bytes);
  data->has_grown = true;
  held_->time = clock_.wall();
}

// Not part of the write that brought it, so that hashing overlaps with the program's next write.
void Writer::issue_surplus() {
  Data* data = held_ ? std::get_if<Data>(&held_->call) : nullptr;
  if (data == nullptr || !std::exchange(data->has_grown, false) ||
      data->bytes.size() < tuning_.join_bytes)
    return;

  // The tail stays, so that where chunks end depends on the content alone. But an append is never
  // split, and a write that went back must not be seen before the tail that it followed.
  const std::size_t issued = issue_data(*held_, *data, !data->offset || !data->in_order);
  data->bytes.erase(0, issued);
  if (data->offset) *data->offset += issued;
  held_->due = clock_.now() + tuning_.join_delay;
  if (data->bytes.empty()) held_.reset();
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

// Returns how many bytes it issued: all, or those up to the last boundary between chunks.
std::size_t Writer::issue_data(const Held& held, const Data& data, bool whole) {
  const std::uint64_t offset = data.offset.value_or(0);
  Extents extents;
  std::vector<ChunkId> fresh;
  std::size_t done = 0;
  while (done < data.bytes.size()) {
    const ByteView rest = ByteView(data.bytes).substr(done);
    const ByteView part = rest.substr(0, chunker_.cut(rest));
    if (!whole && part.size() == rest.size()) break;
    Extent& extent = extents.emplace_back(offset + done, static_cast<std::uint32_t>(part.size()));
    if (part.size() <= tuning_.tiny_bytes) {
      extent.tiny = key_.seal(part);
    } else {
      const ChunkStore::Added added = chunks_.add(part);
      extent.chunk = added.id;
      if (added.fresh) fresh.push_back(added.id);
    }
    done += part.size();
  }
  if (done == 0) return 0;

  const File* file = files_.find(held.file);
  const View& tree = file == nullptr ? queue_.tree() : files_.tree_of(*file);
  const auto inode = load<Inode>(tree, held.inode);
  if (!data.offset) {
    dispatch(held.file, Append{held.inode, inode.version, std::move(extents)}, held.time,
             std::move(fresh));
    return done;
  }
  const auto version = load<Version>(tree, inode.version);
  Write write{held.inode, saw_of(inode, version), offset,
              done,       std::move(extents),     std::max(version.size, offset + done)};
  dispatch(held.file, std::move(write), held.time, std::move(fresh));
  return done;
}

void Writer::flush() {
  if (!held_) return;
  const Held held = *std::exchange(held_, std::nullopt);
  if (const auto* data = std::get_if<Data>(&held.call)) {
    issue_data(held, *data, true);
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

std::size_t Writer::held_bytes() const {
  const Data* data = held_ ? std::get_if<Data>(&held_->call) : nullptr;
  return data == nullptr ? 0 : data->bytes.size();
}

void Writer::amend(Id inode, Stat& stat) const {
  if (!held_ || held_->inode != inode) return;
  stat.ctime = held_->time;
  if (const auto* data = std::get_if<Data>(&held_->call)) {
    stat.mtime = held_->time;
    const std::uint64_t from = data->offset.value_or(stat.size);
    const std::uint64_t until = from + data->bytes.size();
    if (from < stat.size) {
      const View& tree = queue_.tree();
      const Id map = load<Version>(tree, load<Inode>(tree, inode).version).map;
      stat.filled_bytes -= total_length(read_extents(tree, map, from, until));
    }
    stat.filled_bytes += data->bytes.size();
    stat.size = std::max(stat.size, until);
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
