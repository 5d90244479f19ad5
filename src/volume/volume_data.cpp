// The calls of Volume on the bytes of files.
#include <algorithm>

#include "tree/extents.h"
#include "volume/volume.h"

namespace patchfs {
namespace {

bool fits(std::uint64_t offset, std::uint64_t length) {
  return offset <= kMaxFileBytes && length <= kMaxFileBytes - offset;
}

}  // namespace

Result<void> Volume::open(FileId file) {
  const auto found = inode_of(file);
  PATCHFS_TRY(found);
  const auto& [known, inode] = *found;
  if (inode.is_directory()) return fail(std::errc::is_a_directory);
  ++known->opens;
  ++opens_;
  // It lost its name after the kernel looked it up. If it was replaced, the name was never absent.
  if (inode.names == 0 && !known->orphan) files_.review(known->inode);
  return {};
}

void Volume::close(FileId file, std::uint64_t handle) {
  File* known = files_.find(file);
  if (known == nullptr || known->opens == 0) return;
  writer_.flush(known->inode);
  locks_.close_handle(file, handle);
  --opens_;
  if (--known->opens > 0) return;
  if (watcher_ != nullptr && !is_past(file))
    watcher_->closed(files_.tree_of(*known), known->inode, std::exchange(known->was_read, false));
  known->orphan.reset();
  files_.forget(file, 0);
  tidier_.nudge();
}

Result<Volume::Content> Volume::content_of(FileId file) {
  if (const File* known = files_.find(file)) writer_.flush(known->inode);
  auto found = inode_of(file);
  PATCHFS_TRY(found);
  auto& [known, inode] = *found;
  if (inode.is_directory()) return fail(std::errc::is_a_directory);
  if (!S_ISREG(inode.mode)) return fail(std::errc::invalid_argument);
  const View& tree = files_.tree_of(*known);
  auto version = load<Version>(tree, inode.version);
  return Content{known->inode, &tree, std::move(inode), std::move(version)};
}

Result<Pieces> Volume::read(const Content& content, std::uint64_t offset, std::size_t length,
                            Reader::Effort effort) {
  Result<Pieces> bytes = reader_.read(*content.tree, content.version, offset, length, effort);
  if (bytes && content.tree == &tree_)
    readings_.push_back(
        {content.id, offset, bytes->size(), offset + length >= content.version.size});
  return bytes;
}

std::optional<Volume::Offer> Volume::offer(FileId file, Reader::Effort effort) {
  // A cache fetches, and keeps, only what is really read.
  if (watcher_ != nullptr) return std::nullopt;
  const Result<Content> content = content_of(file);
  if (!content || content->version.size == 0 || content->version.size > kSmallFileBytes)
    return std::nullopt;
  Result<Pieces> bytes = read(*content, 0, kSmallFileBytes, effort);
  if (!bytes) return std::nullopt;
  files_.find(file)->was_offered = true;
  return Offer{file, *std::move(bytes)};
}

std::optional<Volume::Offer> Volume::offer_opened(FileId file) {
  File* known = files_.find(file);
  if (std::exchange(known->was_offered, true) || known->opens > 1) return std::nullopt;
  return offer(file, Reader::Effort::any);
}

std::optional<Volume::Offer> Volume::offer_next(FileId file) {
  const FileId next = std::exchange(files_.find(file)->next_listed, {});
  const File* known = files_.find(next);
  if (known == nullptr || known->was_offered || known->opens > 0) return std::nullopt;
  return offer(next, Reader::Effort::opened_chunks);
}

void Volume::will_read(FileId file, std::uint64_t offset, std::size_t length) {
  File* known = watcher_ == nullptr ? nullptr : files_.find(file);
  if (known == nullptr || (is_past(file) && !inode_of(file))) return;
  known->was_read = true;
  writer_.flush(known->inode);
  watcher_->will_read(files_.tree_of(*known), known->inode, offset, length);
}

Result<Pieces> Volume::read(FileId file, std::uint64_t offset, std::size_t length) {
  return content_of(file).and_then(
      [&](const Content& content) { return read(content, offset, length, Reader::Effort::any); });
}

// A write to a file that a user deleted stays in its orphan. But no user deleted a file that was
// tidied away, so the write brings it back.
Result<void> Volume::prepare_to_write(FileId file) {
  PATCHFS_TRY(check_changeable(file));
  if (writer_.holds_bytes_of(file)) return {};  // It is as the last write found it.
  const auto found = inode_of(file);
  PATCHFS_TRY(found);
  const auto& [known, inode] = *found;
  if (!S_ISREG(inode.mode)) {
    return fail(inode.is_directory() ? std::errc::is_a_directory : std::errc::invalid_argument);
  }
  if (inode.names == 0 && !known->orphan) return fail(std::errc::no_such_file_or_directory);
  if (!known->orphan || !known->orphan->was_tidied()) return {};

  // Once this node has settled the death, another may be collecting the file.
  if (known->orphan->last_link().died <= queue_.state().record.settled) {
    recreate(file);
  } else {
    revive(file);
  }
  return {};
}

void Volume::revive(FileId file) {
  const Id inode = files_.find(file)->inode;
  const auto dead = load<Inode>(tree_, inode);
  // The kernel may know its name, and those of the dead directories above it, as absent.
  std::vector<Id> links;
  for (Id id = dead.removed; load<Link>(tree_, id).died && links.size() < kMaxDepth;) {
    links.push_back(id);
    id = resolve_alias(tree_, load<Link>(tree_, id).place.directory);
  }
  writer_.issue(Append{inode, dead.version});
  files_.review(inode);
  for (const Id id : links) {
    const auto link = load<Link>(tree_, id);
    files_.spoil(link.inode);
    files_.spoil(link.place.directory, spelling_.plain_name(link.place));
  }
}

void Volume::recreate(FileId file) {
  File& known = *files_.find(file);
  const std::unique_ptr<Orphan> orphan = std::move(known.orphan);
  const Id old = known.inode;
  const auto inode = load<Inode>(*orphan, old);
  const auto version = load<Version>(*orphan, inode.version);

  // It takes the name that it had as a copy, in a directory that is live.
  Link link = orphan->last_link();
  if (link.place.directory != kRoot && load<Inode>(tree_, link.place.directory).names == 0) {
    link.place.directory = kRoot;
  }
  const Place place{link.place.directory, key_.seal_name(spelling_.name_of(old, link))};
  const Id id = writer_.issue(Create{place, inode.mode, inode.uid, inode.gid});
  files_.move(file, id);
  files_.spoil(place.directory, spelling_.plain_name(place));
  scan_group(*orphan, old, Kind::xattr, [&](Row row) {
    auto xattr = decode_stored<Xattr>(row.value);
    writer_.issue(SetXattr{id, std::move(xattr.name), std::move(xattr.value)});
    return true;
  });
  Id latest = id;
  for (std::uint64_t done = 0; done < version.size;) {
    Write write = copy_of(*orphan, version, done, version.size - done, done);
    write.inode = id;
    write.saw = {latest};
    write.size = done += write.length;
    latest = writer_.issue(std::move(write));
  }
}

// For `bytes` that are to replace that range, or to be appended. What adds nothing always passes.
Result<void> Volume::check_quota(FileId file, std::optional<std::uint64_t> offset,
                                 std::uint64_t length, std::uint64_t bytes) {
  if (writer_.held_bytes() + bytes <= queue_.room_in_quota()) return {};
  writer_.flush();
  const Result<Content> content = content_of(file);
  PATCHFS_TRY(content);
  const std::uint64_t replaced =
      offset ? total_length(
                   read_extents(*content->tree, content->version.map, *offset, *offset + length))
             : 0;
  if (bytes <= replaced || bytes - replaced <= queue_.room_in_quota()) return {};
  return fail(kOverQuota);
}

Result<void> Volume::put_bytes(FileId file, std::optional<std::uint64_t> offset, ByteView bytes) {
  if (!fits(offset.value_or(0), bytes.size())) return fail(std::errc::file_too_large);
  if (bytes.empty()) return {};
  if (full_ || cache_full_) return fail(std::errc::no_space_on_device);
  PATCHFS_TRY(check_quota(file, offset, bytes.size(), bytes.size()));
  PATCHFS_TRY(prepare_to_write(file));
  writer_.write(file, offset, bytes);
  return {};
}

Result<void> Volume::write(FileId file, std::uint64_t offset, ByteView bytes) {
  return put_bytes(file, offset, bytes);
}

Result<void> Volume::append(FileId file, ByteView bytes) {
  const Result<Stat> before = stat(file);
  if (before && !fits(before->size, bytes.size())) return fail(std::errc::file_too_large);
  return put_bytes(file, std::nullopt, bytes);
}

// Fills in what the write has seen.
Result<void> Volume::edit(FileId file, Write write) {
  PATCHFS_TRY(prepare_to_write(file));
  const Result<Content> content = content_of(file);
  PATCHFS_TRY(content);
  write.inode = content->id;
  write.saw = saw_of(content->inode, content->version);
  writer_.issue(file, std::move(write));
  tidier_.nudge();
  return {};
}

Result<void> Volume::truncate(FileId file, std::uint64_t size) {
  if (!fits(0, size)) return fail(std::errc::file_too_large);
  return edit(file, {.size = size});
}

Result<void> Volume::punch_hole(FileId file, std::uint64_t offset, std::uint64_t length) {
  const Result<Content> content = content_of(file);
  PATCHFS_TRY(content);
  const std::uint64_t size = content->version.size;
  if (offset >= size) return {};
  return edit(file, {.offset = offset, .length = std::min(length, size - offset), .size = size});
}

Result<std::uint64_t> Volume::copy_range(FileId from, std::uint64_t from_offset, FileId to,
                                         std::uint64_t to_offset, std::uint64_t length) {
  const Result<Content> source = content_of(from);
  PATCHFS_TRY(source);
  const Result<Content> target = content_of(to);
  PATCHFS_TRY(target);
  length = std::min(length, source->version.size - std::min(source->version.size, from_offset));
  if (length == 0) return 0;
  if (!fits(to_offset, length)) return fail(std::errc::file_too_large);
  if (full_ || cache_full_) return fail(std::errc::no_space_on_device);
  Write write = copy_of(*source->tree, source->version, from_offset, length, to_offset);
  // Bytes that are only on loan may be gone everywhere by now.
  const auto is_held = [&](const Extent& extent) {
    return !extent.chunk || chunks_.holds(*extent.chunk);
  };
  if (!std::ranges::all_of(write.extents, is_held)) return fail(std::errc::operation_not_supported);
  length = write.length;
  PATCHFS_TRY(check_quota(to, to_offset, length, total_length(write.extents)));
  write.size = std::max(target->version.size, to_offset + length);
  return edit(to, std::move(write)).map([&] { return length; });
}

Result<std::uint64_t> Volume::next_data(FileId file, std::uint64_t offset) {
  const Result<Content> content = content_of(file);
  PATCHFS_TRY(content);
  const std::uint64_t found = patchfs::next_data(*content->tree, content->version, offset);
  if (found == content->version.size) return fail(std::errc::no_such_device_or_address);
  return found;
}

Result<std::uint64_t> Volume::next_hole(FileId file, std::uint64_t offset) {
  const Result<Content> content = content_of(file);
  PATCHFS_TRY(content);
  if (offset >= content->version.size) return fail(std::errc::no_such_device_or_address);
  return patchfs::next_hole(*content->tree, content->version, offset);
}

}  // namespace patchfs
