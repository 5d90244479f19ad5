#include "sim/kernel.h"

#include <algorithm>

#include "sim/violation.h"

namespace patchfs::sim {
namespace {

constexpr std::size_t kReadBytes = 128 * kKiB;
constexpr std::size_t kListedFirst = 3;  // So that listings are taken up again from an offset.

std::uint64_t number_of(FileId file) { return static_cast<std::uint64_t>(file); }

std::string describe(const Stat& stat) {
  return fmt::format(
      "number {:x} mode {:o} links {} owner {}:{} size {}/{} mtime {}.{} ctime {}.{}", stat.number,
      stat.mode, stat.links, stat.uid, stat.gid, stat.filled_bytes, stat.size, stat.mtime.seconds,
      stat.mtime.nanoseconds, stat.ctime.seconds, stat.ctime.nanoseconds);
}

}  // namespace

Kernel::Kernel(Volume& volume, std::function<void()> on_call, std::function<bool(Duration)> waits)
    : volume_(volume), on_call_(std::move(on_call)), waits_(std::move(waits)) {
  held_[kRootFile].opens = 1;  // Never forgotten.
}

Volume& Kernel::volume() {
  on_call_();
  // A real kernel hears a moment later.
  if (const Stale tidied = volume_.take_tidied(); !tidied.empty()) {
    drop(tidied);
    volume_.note_dropped();
  }
  return volume_;
}

void Kernel::note_name(FileId directory, ByteView name, std::optional<FileId> file) {
  if (may_name_copy(name)) return;
  auto& names = held_.at(directory).names;
  if (const auto cached = names.find(name); cached != names.end()) {
    const bool is_forgotten = cached->second && !held_.contains(*cached->second);
    if (cached->second != file && !is_forgotten) {
      throw Violation("cache", "{} in directory {} is cached as file {} and is file {}", word(name),
                      number_of(directory), number_of(cached->second.value_or(FileId{})),
                      number_of(file.value_or(FileId{})));
    }
    names.erase(cached);
  }
  if (caching_) names.emplace(name, file);
}

void Kernel::note_stat(FileId file, const Stat& stat) {
  std::optional<Stat>& cached = held_.at(file).stat;
  if (cached && *cached != stat) {
    throw Violation("cache", "file {} is cached with\n  {}\nand has\n  {}", number_of(file),
                    describe(*cached), describe(stat));
  }
  if (caching_) cached = stat;
}

void Kernel::note_pages(FileId file, const Bytes& pages) {
  std::optional<Bytes>& cached = held_.at(file).pages;
  if (cached && *cached != pages) {
    throw Violation("cache", "file {} is cached as {} and holds {}", number_of(file),
                    quote(*cached), quote(pages));
  }
  cached = pages;
}

void Kernel::changed(FileId file) {
  if (const auto held = held_.find(file); held != held_.end()) {
    held->second.stat.reset();
    held->second.pages.reset();
    held->second.xattrs.reset();
  }
}

void Kernel::changed(const Name& name, const std::optional<Found>& now) {
  changed(name.directory);
  if (name.found) held_.at(name.found->file).stat.reset();
  held_.at(name.directory).names.erase(Bytes(name.name));
  note_name(name.directory, name.name, now ? std::optional(now->file) : std::nullopt);
}

void Kernel::drop(const Stale& stale) {
  for (const FileId file : stale.files) changed(file);
  for (const auto& [directory, name] : stale.names) {
    if (const auto held = held_.find(directory); held != held_.end()) {
      held->second.names.erase(name);
    }
  }
}

void Kernel::forget(Random& random, std::uint64_t one_in) {
  std::erase_if(held_, [&](const auto& held) {
    if (held.second.opens != 0 || !random.one_in(one_in)) return false;
    volume().forget(held.first, held.second.lookups);
    return true;
  });
}

Result<Found> Kernel::lookup(FileId directory, ByteView name) {
  Result<Found> found = volume().lookup(directory, name);
  if (found) {
    note_name(directory, name, found->file);
    ++held_[found->file].lookups;
    note_stat(found->file, found->stat);
  } else if (found.error().code == std::errc::no_such_file_or_directory) {
    note_name(directory, name, std::nullopt);
  }
  return found;
}

Result<Kernel::Name> Kernel::locate(Path path) {
  Name name{kRootFile, name_of(path)};
  if (const Path above = directory_of(path); !above.empty()) {
    const Result<Found> directory = find(above);
    PATCHFS_TRY(directory);
    if (!S_ISDIR(directory->stat.mode)) return fail(std::errc::not_a_directory);
    name.directory = directory->file;
  }
  if (const Result<Found> found = lookup(name.directory, name.name)) {
    name.found = *found;
  } else if (found.error().code != std::errc::no_such_file_or_directory) {
    return fail(found.error());
  }
  return name;
}

Result<Found> Kernel::find(Path path) {
  if (path.empty()) return stat(kRootFile).map([](Stat root) { return Found{kRootFile, root}; });
  const Result<Name> name = locate(path);
  PATCHFS_TRY(name);
  if (!name->found) return fail(std::errc::no_such_file_or_directory);
  return *name->found;
}

Result<std::vector<Listed>> Kernel::list(Path directory) {
  const Result<Found> found = find(directory);
  PATCHFS_TRY(found);
  std::vector<Listed> all;
  for (std::size_t asked = 0; all.size() == asked;) {
    asked = 4 * asked + kListedFirst;
    PATCHFS_TRY(
        volume().list(found->file, all.empty() ? 0 : all.back().offset, [&](const Listed& listed) {
          all.push_back(listed);
          return all.size() < asked;
        }));
  }
  std::erase_if(all, [](const Listed& one) { return one.name == "." || one.name == ".."; });
  std::ranges::sort(all, {}, &Listed::name);
  if (const auto twin = std::ranges::adjacent_find(all, {}, &Listed::name); twin != all.end()) {
    throw Violation("tree", "{} is listed twice", word(join_path(directory, twin->name)));
  }
  Bytes pages;
  for (const Listed& listed : all) pages += listed.name + '/';
  note_pages(found->file, pages);
  return all;
}

Result<Xattrs> Kernel::xattrs(FileId file) {
  const Result<std::vector<Bytes>> names = volume().list_xattrs(file);
  PATCHFS_TRY(names);
  Xattrs all;
  for (const Bytes& name : *names) {
    const Result<Bytes> value = volume().get_xattr(file, name);
    PATCHFS_TRY(value);
    all[name] = *value;
  }
  std::optional<Xattrs>& cached = held_.at(file).xattrs;
  if (cached && *cached != all) {
    throw Violation("cache", "the xattrs of file {} are stale", number_of(file));
  }
  if (caching_) cached = all;
  return all;
}

Result<Entry> Kernel::entry(Path path) {
  const Result<Found> found = find(path);
  PATCHFS_TRY(found);
  Result<Bytes> bytes;
  if (S_ISLNK(found->stat.mode)) bytes = volume().read_link(found->file);
  if (S_ISREG(found->stat.mode)) bytes = read_file(path);
  PATCHFS_TRY(bytes);
  Result<Xattrs> all = xattrs(found->file);
  PATCHFS_TRY(all);
  return Entry{found->stat, *std::move(bytes), *std::move(all)};
}

Result<void> Kernel::list_tree(const std::string& directory, Listing& listing) {
  const Result<std::vector<Listed>> all = list(directory);
  PATCHFS_TRY(all);
  for (const Listed& listed : *all) {
    const std::string path = join_path(directory, listed.name);
    Result<Entry> found = entry(path);
    if (!found) return fail(found.error().code, "{}", path);
    if (found->stat.number != listed.number || (found->stat.mode & S_IFMT) != listed.type) {
      throw Violation("tree", "{} is listed as one file and found as another", word(path));
    }
    listing[path] = *std::move(found);
    if (S_ISDIR(listed.type)) PATCHFS_TRY(list_tree(path, listing));
  }
  return {};
}

Result<Listing> Kernel::list_tree() {
  Listing listing;
  PATCHFS_TRY(list_tree("", listing));
  return listing;
}

Result<Found> Kernel::create(Path path, const NewFile& file) {
  const Result<Name> name = locate(path);
  PATCHFS_TRY(name);
  Result<Found> made = volume().create(name->directory, name->name, file);
  PATCHFS_TRY(made);
  ++held_[made->file].lookups;
  changed(*name, *made);
  note_stat(made->file, made->stat);
  return made;
}

Result<void> Kernel::make_directory(Path path) {
  PATCHFS_TRY(create(path, {.mode = S_IFDIR | kDirectoryMode}));
  return {};
}

Result<void> Kernel::symlink(Path path, ByteView target) {
  PATCHFS_TRY(create(path, {.mode = S_IFLNK | ACCESSPERMS, .target = Bytes(target)}));
  return {};
}

Result<void> Kernel::link(Path from, Path to) {
  const Result<Found> file = find(from);
  PATCHFS_TRY(file);
  const Result<Name> name = locate(to);
  PATCHFS_TRY(name);
  const Result<Found> made = volume().link(file->file, name->directory, name->name);
  PATCHFS_TRY(made);
  ++held_[made->file].lookups;
  held_.at(file->file).stat.reset();
  changed(*name, *made);
  note_stat(made->file, made->stat);
  return {};
}

Result<void> Kernel::unlink(Path path) {
  const Result<Name> name = locate(path);
  PATCHFS_TRY(name);
  PATCHFS_TRY(volume().unlink(name->directory, name->name));
  changed(*name, std::nullopt);
  return {};
}

Result<void> Kernel::remove_directory(Path path) {
  const Result<Name> name = locate(path);
  PATCHFS_TRY(name);
  PATCHFS_TRY(volume().remove_directory(name->directory, name->name));
  changed(*name, std::nullopt);
  return {};
}

Result<void> Kernel::remove_tree(Path path) {
  const Result<Found> found = find(path);
  PATCHFS_TRY(found);
  if (!S_ISDIR(found->stat.mode)) return unlink(path);
  // Listed anew each time: when one copy goes, another may change its name.
  while (true) {
    const Result<std::vector<Listed>> all = list(path);
    PATCHFS_TRY(all);
    if (all->empty()) return remove_directory(path);
    for (const Listed& listed : *all) {
      PATCHFS_TRY(remove_tree(join_path(path, listed.name)));
      if (is_copy(listed.name)) break;
    }
  }
}

Result<void> Kernel::rename(Path from, Path to, RenameMode mode) {
  const Result<Name> source = locate(from);
  PATCHFS_TRY(source);
  const Result<Name> target = locate(to);
  PATCHFS_TRY(target);
  PATCHFS_TRY(
      volume().rename(source->directory, source->name, target->directory, target->name, mode));
  if (source->found && target->found && source->found->file == target->found->file) return {};
  changed(*source, mode == RenameMode::exchange ? target->found : std::nullopt);
  changed(*target, source->found);
  return {};
}

Result<void> Kernel::set_attributes(Path path, const NewAttributes& attributes) {
  const Result<Found> found = find(path);
  PATCHFS_TRY(found);
  held_.at(found->file).stat.reset();
  return volume().set_attributes(found->file, attributes);
}

Result<void> Kernel::set_xattr(Path path, ByteView name, std::optional<ByteView> value,
                               XattrMode mode) {
  const Result<Found> found = find(path);
  PATCHFS_TRY(found);
  held_.at(found->file).stat.reset();
  held_.at(found->file).xattrs.reset();
  return value ? volume().set_xattr(found->file, name, *value, mode)
               : volume().remove_xattr(found->file, name);
}

Result<Bytes> Kernel::read_file(Path path) {
  const Result<FileId> file = open(path);
  PATCHFS_TRY(file);
  Result<Bytes> bytes = read_all(*file);
  close(*file);
  return bytes;
}

Result<void> Kernel::write_file(Path path, ByteView bytes) {
  const Result<FileId> file = open_or_create(path);
  PATCHFS_TRY(file);
  Result<void> result = stat(*file).and_then(
      [&](const Stat& before) { return before.size == 0 ? Result<void>() : truncate(*file, 0); });
  if (result && !bytes.empty()) result = write(*file, 0, bytes);
  close(*file);
  return result;
}

Result<void> Kernel::append_file(Path path, ByteView bytes) {
  const Result<FileId> file = open_or_create(path);
  PATCHFS_TRY(file);
  Result<void> result = append(*file, bytes);
  close(*file);
  return result;
}

Result<FileId> Kernel::open(Path path) {
  const Result<Found> found = find(path);
  PATCHFS_TRY(found);
  if (S_ISDIR(found->stat.mode)) return fail(std::errc::is_a_directory);
  if (!S_ISREG(found->stat.mode)) return fail(std::errc::invalid_argument);
  PATCHFS_TRY(volume().open(found->file));
  ++held_.at(found->file).opens;
  return found->file;
}

Result<FileId> Kernel::open_or_create(Path path) {
  Result<FileId> file = open(path);
  if (file || file.error().code != std::errc::no_such_file_or_directory) return file;
  PATCHFS_TRY(create(path));
  return open(path);
}

void Kernel::close(FileId file) {
  --held_.at(file).opens;
  volume().close(file);
}

Result<Stat> Kernel::stat(FileId file) {
  Result<Stat> result = volume().stat(file);
  if (result) note_stat(file, *result);
  return result;
}

Result<Bytes> Kernel::read(FileId file, std::uint64_t offset, std::size_t length) {
  volume().will_read(file, offset, length);
  for (Duration waited{};; waited += kRetryTime) {
    Result<Bytes> bytes = volume().read(file, offset, length).map(&Pieces::joined);
    if (bytes || bytes.error().code != std::errc::resource_unavailable_try_again || !waits_(waited))
      return bytes;
  }
}

Result<Bytes> Kernel::read_all(FileId file) {
  Bytes all;
  for (std::size_t asked = 0; all.size() == asked; asked += kReadBytes) {
    const Result<Bytes> part = read(file, asked, kReadBytes);
    PATCHFS_TRY(part);
    all += *part;
  }
  note_pages(file, all);
  return all;
}

Result<void> Kernel::write(FileId file, std::uint64_t offset, ByteView bytes) {
  PATCHFS_TRY(volume().write(file, offset, bytes));
  Held& held = held_.at(file);
  held.stat.reset();
  if (held.pages) {
    held.pages->resize(std::max(held.pages->size(), offset + bytes.size()));
    held.pages->replace(offset, bytes.size(), bytes);
  }
  return {};
}

Result<void> Kernel::append(FileId file, ByteView bytes) {
  changed(file);
  return volume().append(file, bytes);
}

Result<void> Kernel::truncate(FileId file, std::uint64_t size) {
  changed(file);
  return volume().truncate(file, size);
}

Result<void> Kernel::punch_hole(FileId file, std::uint64_t offset, std::uint64_t length) {
  changed(file);
  return volume().punch_hole(file, offset, length);
}

Result<std::uint64_t> Kernel::copy_range(FileId from, std::uint64_t from_offset, FileId to,
                                         std::uint64_t to_offset, std::uint64_t length) {
  changed(to);
  Result<std::uint64_t> copied = volume().copy_range(from, from_offset, to, to_offset, length);
  if (copied || copied.error().code != std::errc::operation_not_supported) return copied;
  const Result<Bytes> bytes = read(from, from_offset, length);
  PATCHFS_TRY(bytes);
  PATCHFS_TRY(write(to, to_offset, *bytes));
  volume().flush();
  return bytes->size();
}

Result<std::uint64_t> Kernel::next_data(FileId file, std::uint64_t offset) {
  return volume().next_data(file, offset);
}

Result<std::uint64_t> Kernel::next_hole(FileId file, std::uint64_t offset) {
  return volume().next_hole(file, offset);
}

}  // namespace patchfs::sim
