#include "sim/model.h"

#include "sim/violation.h"

namespace patchfs::sim {

using enum std::errc;

Model::Model() : root_(std::make_shared<File>(File{{.mode = S_IFDIR | kDirectoryMode}})) {}

void Model::Name::set(const std::shared_ptr<File>& to) const {
  const auto count = [&](const std::shared_ptr<File>& named, int change) {
    if (!named) return;
    named->stat.links += change;
    if (S_ISDIR(named->stat.mode)) directory->stat.links += change;
  };
  count(file, -1);
  count(to, +1);
  directory->entries.erase(name);
  if (to) directory->entries[name] = to;
  directory->mtime.reset();
}

Result<Model::Name> Model::locate(Path path) const {
  const Result<std::shared_ptr<File>> above = find(directory_of(path));
  PATCHFS_TRY(above);
  File& directory = **above;
  if (!S_ISDIR(directory.stat.mode)) return fail(not_a_directory);
  if (name_of(path).size() > kMaxNameBytes) return fail(filename_too_long);
  const auto entry = directory.entries.find(name_of(path));
  return Name{&directory, Bytes(name_of(path)),
              entry == directory.entries.end() ? nullptr : entry->second};
}

Result<std::shared_ptr<Model::File>> Model::find(Path path) const {
  if (path.empty()) return root_;
  const Result<Name> name = locate(path);
  PATCHFS_TRY(name);
  if (!name->file) return fail(no_such_file_or_directory);
  return name->file;
}

Result<void> Model::create(Path path, const NewFile& file) {
  const Result<Name> name = locate(path);
  PATCHFS_TRY(name);
  if (name->file) return fail(file_exists);
  const Stat stat{.mode = file.mode,
                  .links = S_ISDIR(file.mode) ? 1U : 0U,
                  .uid = file.uid,
                  .gid = file.gid,
                  .device = file.device};
  name->set(std::make_shared<File>(File{stat, file.target}));
  return {};
}

Result<void> Model::link(Path from, Path to) {
  const Result<std::shared_ptr<File>> file = find(from);
  PATCHFS_TRY(file);
  const Result<Name> name = locate(to);
  PATCHFS_TRY(name);
  if (name->file) return fail(file_exists);
  if (S_ISDIR((*file)->stat.mode)) return fail(operation_not_permitted);
  name->set(*file);
  return {};
}

Result<void> Model::unlink(Path path) {
  const Result<std::shared_ptr<File>> file = find(path);
  PATCHFS_TRY(file);
  if (S_ISDIR((*file)->stat.mode)) return fail(is_a_directory);
  locate(path)->set(nullptr);
  return {};
}

Result<void> Model::remove_directory(Path path) {
  const Result<std::shared_ptr<File>> file = find(path);
  PATCHFS_TRY(file);
  if (!S_ISDIR((*file)->stat.mode)) return fail(not_a_directory);
  if (!(*file)->entries.empty()) return fail(directory_not_empty);
  locate(path)->set(nullptr);
  return {};
}

Result<void> Model::rename(Path from, Path to, RenameMode mode) {
  const Result<Name> source = locate(from);
  PATCHFS_TRY(source);
  const Result<Name> target = locate(to);
  PATCHFS_TRY(target);
  const bool exchanges = mode == RenameMode::exchange;
  if (!source->file || (exchanges && !target->file)) return fail(no_such_file_or_directory);
  if (mode == RenameMode::no_replace && target->file) return fail(file_exists);
  if (source->file == target->file) return {};
  if (is_under(to, from) || (exchanges && is_under(from, to))) return fail(invalid_argument);
  if (target->file && !exchanges) {
    const bool moves_directory = S_ISDIR(source->file->stat.mode);
    if (moves_directory != S_ISDIR(target->file->stat.mode)) {
      return fail(moves_directory ? not_a_directory : is_a_directory);
    }
    if (!target->file->entries.empty()) return fail(directory_not_empty);
  }
  source->set(exchanges ? target->file : nullptr);
  target->set(source->file);
  return {};
}

Result<void> Model::set_attributes(Path path, const NewAttributes& attributes) {
  return find(path).map([&](const std::shared_ptr<File>& file) {
    Stat& stat = file->stat;
    stat.mode = (stat.mode & S_IFMT) | attributes.permissions.value_or(stat.mode & ALLPERMS);
    stat.uid = attributes.uid.value_or(stat.uid);
    stat.gid = attributes.gid.value_or(stat.gid);
    if (attributes.atime) file->atime = attributes.atime;
    if (attributes.mtime) file->mtime = attributes.mtime;
  });
}

Result<void> Model::set_xattr(Path path, ByteView name, std::optional<ByteView> value,
                              XattrMode mode) {
  const Result<std::shared_ptr<File>> file = find(path);
  PATCHFS_TRY(file);
  Xattrs& xattrs = (*file)->xattrs;
  const bool exists = xattrs.contains(Bytes(name));
  if (!exists && (!value || mode == XattrMode::replace)) return fail(no_message_available);
  if (exists && value && mode == XattrMode::create) return fail(file_exists);
  xattrs.erase(Bytes(name));
  if (value) xattrs.emplace(name, *value);
  return {};
}

Result<void> Model::open(Path path, Handle handle) {
  return find(path).map([&](const std::shared_ptr<File>& file) { open_[handle] = file; });
}

void Model::set_bytes(Handle handle, Bytes bytes) {
  std::shared_ptr<File>& file = open_.at(handle);
  // The one difference from a local filesystem: writes to a deleted file stay on their node.
  if (file->stat.links == 0) file = std::make_shared<File>(*file);
  file->bytes = std::move(bytes);
  file->mtime.reset();
}

std::size_t Model::check(const Listing& listing, const std::string& path, const File& directory) {
  std::size_t count = 0;
  for (const auto& [name, file] : directory.entries) {
    const std::string below = join_path(path, name);
    const std::string wanted = describe(below, {file->stat, file->bytes, file->xattrs});
    const auto found = listing.find(below);
    if (found == listing.end()) throw Violation("posix", "missing: {}", wanted);
    if (const std::string got = describe(below, found->second); got != wanted) {
      throw Violation("posix", "expected and found:\n  {}\n  {}", wanted, got);
    }
    const Stat& stat = found->second.stat;
    if (stat.links != file->stat.links || file->atime.value_or(stat.atime) != stat.atime ||
        file->mtime.value_or(stat.mtime) != stat.mtime ||
        (!S_ISDIR(stat.mode) && stat.size != file->bytes.size())) {
      throw Violation("posix", "{} has a wrong link count, time or size", word(below));
    }
    count += 1 + check(listing, below, *file);
  }
  return count;
}

void Model::check(const Listing& listing) const {
  if (check(listing, "", *root_) == listing.size()) return;
  for (const auto& [path, entry] : listing) {
    if (!find(path)) throw Violation("posix", "unexpected: {}", describe(path, entry));
  }
}

}  // namespace patchfs::sim
