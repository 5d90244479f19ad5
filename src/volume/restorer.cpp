#include "volume/restorer.h"

#include "core/time_text.h"
#include "core/units.h"
#include "tree/extents.h"

namespace patchfs {
namespace {

constexpr std::size_t kSliceSteps = 64;
constexpr std::size_t kMaxListedPaths = 100;

std::map<Bytes, Xattr> xattrs_of(const View& tree, Id inode) {
  std::map<Bytes, Xattr> xattrs;
  scan_group(tree, inode, Kind::xattr, [&](Row row) {
    const auto xattr = decode_stored<Xattr>(row.value);
    xattrs.emplace(xattr.name, xattr);
    return true;
  });
  return xattrs;
}

Time mtime_of(const View& tree, Id id, const Inode& inode) {
  return inode.is_directory() ? load<Listing>(tree, id).mtime : inode.mtime;
}

// It may say no of a large file that has.
bool has_same_bytes(const View& tree, const Inode& inode, const Past::Relic& source) {
  const auto ours = load<Version>(tree, inode.version);
  const auto theirs = load<Version>(source.tree, source.inode.version);
  if (ours.size != theirs.size || inode.version == source.inode.version)
    return ours.size == theirs.size;
  const Write start = copy_of(tree, ours, 0, ours.size, 0);
  return start.length == ours.size && start == copy_of(source.tree, theirs, 0, theirs.size, 0);
}

auto deleted_meanwhile() {
  return fail(std::errc::no_such_file_or_directory,
              "a part of it was deleted while it was being restored\nRun this again.");
}

}  // namespace

Restorer::Restorer(Volume& volume, Order order)
    : volume_(volume),
      tree_(volume.tree_),
      order_(std::move(order)),
      past_(volume.queue_, order_.moment) {}

Result<Restorer> Restorer::begin(Volume& volume, Order order) {
  Restorer restorer(volume, std::move(order));
  restorer.may_replace_ = volume.spelling_.link_of(restorer.order_.to).has_value();
  volume.flush();
  restorer.kept_at_ = present_moment(volume.queue_);
  PATCHFS_TRY(restorer.prepare());
  return restorer;
}

// The directories above it come back too, if it goes where it was.
Result<void> Restorer::prepare() {
  const Spelling then(past_, volume_.key_, volume_.logs_);
  const std::optional<Id> link =
      find<Inode>(past_, kRoot) ? then.link_of(order_.path) : std::nullopt;
  if (!link) {
    return fail(std::errc::no_such_file_or_directory,
                "it did not exist then\n`sitectl log DIR PATH` tells when it did.");
  }
  if (order_.to.empty()) {
    if (link != kRoot && !load<Link>(past_, *link).is_directory())
      return fail(std::errc::is_a_directory,
                  "a file cannot take the root's place\nGive --to with its new name.");
    directories_.push_back({*link, kRoot});
    return {};
  }
  Id directory = kRoot;
  for (std::size_t start = 0;;) {
    const std::size_t end = order_.to.find('/', start);
    const Bytes name = order_.to.substr(start, end - start);
    if (name.size() > kMaxNameBytes || (start == 0 && name == kSnapshotsName))
      return fail(std::errc::invalid_argument, "nothing can be named {}\nGive another --to.",
                  printable(name));
    if (end == Bytes::npos) {
      entry_ = {*link, directory, name};
      return {};
    }
    const ByteView above = ByteView(order_.to).substr(0, end);
    std::optional<Id> next = volume_.spelling_.link_of(above);
    if (!next && order_.to == order_.path) {
      const Id former = then.link_of(above).value();
      const Result<Id> made =
          create({former, directory, name}, {past_, former, load<Inode>(past_, former)});
      PATCHFS_TRY(made);
      repeat_attributes(past_, former, next.emplace(*made));
    }
    if (!next || !load<Link>(tree_, *next).is_directory()) {
      return fail(std::errc::not_a_directory,
                  "{} is not a directory now\nMake it one, or give another --to.",
                  printable(above));
    }
    directory = *next;
    start = end + 1;
  }
}

bool Restorer::is_done() const { return drop_point_ && volume_.files_.has_dropped(*drop_point_); }

Result<bool> Restorer::advance() {
  if (drop_point_) return false;
  if (volume_.jammed_)
    return fail(std::errc::no_space_on_device,
                "the disk is full\nFree some space, and run this again.");
  volume_.flush();
  for (std::size_t count = 0; count < kSliceSteps; ++count) {
    if (!filling_ && doomed_.empty() && !entry_ && directories_.empty()) {
      drop_point_ = volume_.files_.drop_point();
      break;
    }
    PATCHFS_TRY(step());
    if (filling_) break;
  }
  return true;
}

Result<void> Restorer::step() {
  if (filling_) return fill();
  if (!doomed_.empty()) {
    step_removal();
    return {};
  }
  return entry_ ? bring(*std::exchange(entry_, std::nullopt)) : step_directory(directories_.back());
}

Result<void> Restorer::step_directory(Directory& directory) {
  if (!is_live(tree_, directory.now)) return deleted_meanwhile();
  const View& listed = directory.is_pruning ? tree_ : past_;
  const auto entry = next_in_group(listed, directory.is_pruning ? directory.now : directory.then,
                                   Kind::entry, directory.cursor);
  if (!entry) {
    directory.cursor.clear();
    if (order_.removes_newer && !std::exchange(directory.is_pruning, true)) return {};
    repeat_attributes(past_, directory.then, directory.now);
    directories_.pop_back();
    return {};
  }
  directory.cursor = entry->first;
  const auto link = key_part<Id>(entry->second);
  Bytes name =
      Spelling(listed, volume_.key_, volume_.logs_).name_of(link, load<Link>(listed, link));
  if (!directory.is_pruning) return bring({link, directory.now, std::move(name)});
  if (!Spelling(past_, volume_.key_, volume_.logs_)
           .find({directory.then, volume_.key_.seal_name(name)}, name))
    doomed_.emplace_back(link, Bytes());
  return {};
}

void Restorer::step_removal() {
  auto& [id, cursor] = doomed_.back();
  const Volume::Slot slot{.id = id, .link = load<Link>(tree_, id)};
  if (!is_live(tree_, id)) return doomed_.pop_back();
  if (const auto entry = next_in_group(tree_, id, Kind::entry, cursor)) {
    cursor = entry->first;
    doomed_.emplace_back(key_part<Id>(entry->second), Bytes());
    return;
  }
  if (slot.link.is_directory() && !is_empty_directory(tree_, id)) return cursor.clear();
  if (!slot.link.is_directory()) note_work_on(slot.link.inode);
  if (load<Inode>(tree_, slot.link.inode).names > 1) unlinked_.insert(slot.link.inode);
  volume_.files_.spoil(slot.link.place.directory, volume_.spelling_.name_of(id, slot.link));
  issue(volume_.unlink_of(slot), slot.link.inode);
  volume_.note_unlinked(slot);
  ++outcome_.removed;
  doomed_.pop_back();
}

// A file is written in place, for those who have it open, unless that would change another name.
bool Restorer::can_stay(const Link& link, const Past::Relic& source) const {
  if (const auto linked = linked_.find(source.id); linked != linked_.end())
    return linked->second == link.inode;
  const auto inode = load<Inode>(tree_, link.inode);
  if (link.type != (source.inode.mode & S_IFMT)) return false;
  if (link.is_directory()) return true;
  const bool is_same_file = order_.to == order_.path &&
                            (link.inode == source.id || (inode.names == source.inode.names &&
                                                         inode.mtime == source.inode.mtime &&
                                                         has_same_bytes(tree_, inode, source)));
  return (inode.names == 1 || is_same_file) && inode.device == source.inode.device &&
         inode.target == source.inode.target;
}

Result<void> Restorer::bring(const Entry& entry) {
  if (!is_live(tree_, entry.into)) return deleted_meanwhile();
  const std::optional<Past::Relic> source =
      past_.intact(entry.link == kRoot ? Link{kRoot} : load<Link>(past_, entry.link));
  if (!source) {
    if (outcome_.lost_count++ < kMaxListedPaths)
      outcome_.lost.push_back(Spelling(past_, volume_.key_, volume_.logs_).path_of(entry.link));
    return {};
  }
  const Place place{entry.into, volume_.key_.seal_name(entry.name)};
  const std::optional<Id> there = volume_.spelling_.find(place, entry.name);
  const Link link = there ? load<Link>(tree_, *there) : Link{};
  if (there && !can_stay(link, *source)) {
    doomed_.emplace_back(*there, Bytes());
    entry_ = entry;
    return {};
  }
  if (there && !link.is_directory() && !linked_.contains(source->id)) note_work_on(link.inode);
  ++outcome_.entries;
  outcome_.earlier += source->tree.moment() == past_.moment() ? 0 : 1;

  if (const auto linked = linked_.find(source->id); linked != linked_.end()) {
    if (there) return {};
    if (load<Inode>(tree_, linked->second).names == 0) return deleted_meanwhile();
    issue(HardLink{linked->second, place}, linked->second);
    volume_.files_.spoil(entry.into, entry.name);
    ++outcome_.restored;
    return {};
  }
  const Result<Id> inode = there ? link.inode : create(entry, *source);
  PATCHFS_TRY(inode);
  if (source->inode.is_directory()) {
    directories_.push_back({source->id, *inode});
    return {};
  }
  if (source->inode.names > 1) linked_[source->id] = *inode;
  if (const auto file = load<Inode>(tree_, *inode);
      there && !has_same_bytes(tree_, file, *source)) {
    PATCHFS_TRY(check_quota(source->inode.filled, file.filled));
    filling_ = {*source, *inode};
    ++outcome_.restored;
  }
  if (!filling_) repeat_attributes(source->tree, source->id, *inode);
  return {};
}

Result<void> Restorer::check_quota(std::uint64_t more_bytes, std::uint64_t fewer_bytes) const {
  if (more_bytes <= fewer_bytes || more_bytes - fewer_bytes <= volume_.queue_.room_in_quota())
    return {};
  return fail(kOverQuota,
              "the rest would pass the quota\nDelete files or raise it, and run this again.");
}

// One patch makes a file with its bytes and times, unless it is large.
Result<Id> Restorer::create(const Entry& entry, const Past::Relic& source) {
  const Inode& inode = source.inode;
  PATCHFS_TRY(check_quota(inode.filled, 0));
  const auto version = load<Version>(source.tree, inode.version);
  Write start = copy_of(source.tree, version, 0, version.size, 0);
  keep_present();
  const Id id =
      volume_.writer_.issue(Create{.place = Place{entry.into, volume_.key_.seal_name(entry.name)},
                                   .mode = inode.mode,
                                   .uid = inode.uid,
                                   .gid = inode.gid,
                                   .device = inode.device,
                                   .target = inode.target,
                                   .extents = std::move(start.extents),
                                   .size = start.length,
                                   .atime = inode.atime,
                                   .mtime = mtime_of(source.tree, source.id, inode)});
  volume_.files_.spoil(entry.into, entry.name);
  if (start.length < version.size) filling_ = {source, id, start.length};
  ++outcome_.restored;
  return id;
}

Result<void> Restorer::fill() {
  auto& [source, id, done_bytes] = *filling_;
  const auto inode = load<Inode>(tree_, id);
  if (inode.names == 0) return deleted_meanwhile();
  if (done_bytes == 0) note_work_on(id);
  const auto version = load<Version>(source.tree, source.inode.version);
  Write write = copy_of(source.tree, version, done_bytes,
                        version.size - std::min(version.size, done_bytes), done_bytes);
  write.inode = id;
  write.saw = saw_of(inode, load<Version>(tree_, inode.version));
  write.size = done_bytes += write.length;
  issue(std::move(write), id);
  if (done_bytes < version.size) return {};
  repeat_attributes(source.tree, source.id, id);
  filling_.reset();
  return {};
}

void Restorer::repeat_attributes(const View& tree, Id then, Id now) {
  const std::map<Bytes, Xattr> wanted = xattrs_of(tree, then);
  const std::map<Bytes, Xattr> present = xattrs_of(tree_, now);
  for (const auto& [name, xattr] : present) {
    if (!wanted.contains(name)) issue(SetXattr{now, name}, now);
  }
  for (const auto& [name, xattr] : wanted) {
    if (!present.contains(name) || present.at(name) != xattr)
      issue(SetXattr{now, name, xattr.value}, now);
  }
  const auto attributes_in = [now](const View& in, Id id) {
    const auto inode = load<Inode>(in, id);
    return SetAttributes{now,       inode.mode & ALLPERMS, inode.uid,
                         inode.gid, inode.atime,           mtime_of(in, id, inode)};
  };
  const SetAttributes former = attributes_in(tree, then);
  if (former != attributes_in(tree_, now)) issue(former, now);
}

void Restorer::issue(Change change, Id changed) {
  keep_present();
  volume_.writer_.issue(std::move(change));
  volume_.files_.spoil(changed);
}

// What someone has written since the present was kept must be kept too.
void Restorer::note_work_on(Id inode) {
  if (unlinked_.contains(inode)) return;
  may_replace_ |= !Past(volume_.queue_, kept_at_).changes_to(make_key(inode, Kind::inode)).empty();
}

void Restorer::keep_present() {
  if (!std::exchange(may_replace_, false)) return;
  const Queue& queue = volume_.queue_;
  Bytes name;
  if (queue.settings().history().count() == 0)
    name = "before-restore-" + exact_time(time_of(queue.state().highest));
  volume_.writer_.issue(Snapshot{name.empty() ? name : volume_.key_.seal_name(name)});
  kept_at_ = present_moment(queue);
  outcome_.kept.push_back(name.empty() ? exact_time(time_of(queue.state().highest)) : name);
}

}  // namespace patchfs
