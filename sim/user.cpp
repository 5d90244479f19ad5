#include "sim/user.h"

#include <algorithm>

#include "sim/violation.h"

namespace patchfs::sim {
namespace {

std::string outcome_of(const Result<void>& result) {
  return result ? "ok" : std::make_error_code(result.error().code).message();
}

std::string brief(ByteView bytes) {
  constexpr std::size_t kShownBytes = 24;
  if (bytes.size() <= kShownBytes) return quote(bytes);
  return fmt::format("{}... ({} bytes)", quote(bytes.substr(0, kShownBytes / 2)), bytes.size());
}

std::string brief_path(Path path) {
  constexpr std::size_t kShownBytes = 100;
  return path.size() <= kShownBytes ? word(path) : brief(path);
}

void overwrite(Bytes& bytes, std::uint64_t offset, ByteView with) {
  if (with.empty()) return;
  bytes.resize(std::max(bytes.size(), offset + with.size()));
  bytes.replace(offset, with.size(), with);
}

ByteView part_of(ByteView bytes, std::uint64_t offset, std::uint64_t length) {
  return bytes.substr(std::min(offset, bytes.size()), length);
}

}  // namespace

std::string User::name_file(FileId file) const {
  return fmt::format("@{} at {}", static_cast<std::uint64_t>(file), host_.name());
}

void User::note_flushed() {
  witness_.ledger.flushed(host_.index(), witness_.history.log_length(host_));
}

bool User::accept(const std::string& what, const Result<void>& result, bool may_be_refused) {
  witness_.trace.add("{} {}{}", host_.name(), what, result ? "" : ": " + outcome_of(result));
  if (result) return true;
  if (result.error().code == std::errc::no_space_on_device && host_.inspect().status().full) {
    witness_.coverage.add(Event::full_writer);
  } else if (result.error().code == std::errc::no_space_on_device &&
             host_.inspect().status().cache.value_or(CacheStatus{}).is_full) {
    witness_.coverage.add(Event::full_cache);
  } else if (result.error().code == std::errc::operation_not_supported &&
             host_.options().cache_bytes) {
    witness_.coverage.add(Event::cache_miss);  // A copy of bytes that were evicted.
  } else if (result.error().code == std::errc::resource_unavailable_try_again) {
    witness_.coverage.add(Event::read_waited);
  } else if (!may_be_refused || result.error().code == std::errc::io_error ||
             result.error().code == std::errc::no_space_on_device) {
    throw Violation("posix", "{} fails at {}: {}", what, host_.name(), outcome_of(result));
  }
  return false;
}

template <class Call>
bool User::change_names(const std::string& what, Call call) {
  written_.reset();
  const Result<void> result = call(host_.kernel()).map([](const auto&...) {});
  const bool done = accept(what, result, true);
  if (witness_.model && (done || result.error().code != std::errc::no_space_on_device)) {
    if (const std::string due = outcome_of(call(*witness_.model)); due != outcome_of(result)) {
      throw Violation("posix", "{} gives `{}`, not `{}`", what, outcome_of(result), due);
    }
  }
  return done;
}

bool User::create(Path path, const NewFile& file) {
  const Ledger::Author creator = author();
  const std::string_view verb = S_ISDIR(file.mode)   ? "mkdir"
                                : S_ISLNK(file.mode) ? "symlink"
                                : S_ISREG(file.mode) ? "create"
                                                     : "mknod";
  if (!change_names(fmt::format("{} {}", verb, brief_path(path)),
                    [&](auto& files) { return files.create(path, file); })) {
    return false;
  }
  if (S_ISREG(file.mode) || S_ISLNK(file.mode)) witness_.ledger.created(creator, file.target);
  note_flushed();
  return true;
}

bool User::link(Path from, Path to) {
  return change_names(fmt::format("ln {} {}", brief_path(from), brief_path(to)),
                      [&](auto& files) { return files.link(from, to); });
}

Result<std::optional<Bytes>> User::at_stake(Path path) {
  const Result<Found> found = host_.kernel().find(path);
  if (!found || found->stat.links != 1) return std::nullopt;
  if (!S_ISREG(found->stat.mode) && !S_ISLNK(found->stat.mode)) return std::nullopt;
  const Result<Bytes> bytes = S_ISREG(found->stat.mode)
                                  ? host_.kernel().read_file(path)
                                  : host_.node().volume().read_link(found->file);
  if (!bytes) note_unreadable(bytes.error(), word(path));
  PATCHFS_TRY(bytes);
  witness_.ledger.check_not_blend(*bytes, word(path));
  return *bytes;
}

bool User::unlink(Path path) {
  const Result<std::optional<Bytes>> seen = at_stake(path);
  const Ledger::Author remover = author();
  if (!seen ||
      !change_names("rm " + brief_path(path), [&](auto& files) { return files.unlink(path); })) {
    return false;
  }
  if (*seen) witness_.ledger.deleted(remover, **seen);
  note_flushed();
  return true;
}

bool User::remove_directory(Path path) {
  return change_names("rmdir " + brief_path(path),
                      [&](auto& files) { return files.remove_directory(path); });
}

bool User::rename(Path from, Path to, RenameMode mode) {
  const bool replaces = mode == RenameMode::replace && from != to;
  const Result<std::optional<Bytes>> seen = replaces ? at_stake(to) : std::nullopt;
  const Ledger::Author mover = author();
  const std::string_view verb = mode == RenameMode::exchange     ? "exchange"
                                : mode == RenameMode::no_replace ? "mv -n"
                                                                 : "mv";
  if (!seen || !change_names(fmt::format("{} {} {}", verb, brief_path(from), brief_path(to)),
                             [&](auto& files) { return files.rename(from, to, mode); })) {
    return false;
  }
  if (*seen) {
    witness_.ledger.deleted(mover, **seen);
    note_flushed();
  }
  return true;
}

bool User::set_attributes(Path path, const NewAttributes& attributes) {
  const std::string_view verb = attributes.permissions ? "chmod"
                                : attributes.uid       ? "chown"
                                                       : "touch";
  return change_names(fmt::format("{} {}", verb, brief_path(path)),
                      [&](auto& files) { return files.set_attributes(path, attributes); });
}

bool User::set_xattr(Path path, ByteView name, std::optional<ByteView> value, XattrMode mode) {
  return change_names(
      fmt::format("xattr {} {} {}", brief_path(path), name, value ? brief(*value) : "removed"),
      [&](auto& files) { return files.set_xattr(path, name, value, mode); });
}

std::optional<FileId> User::open(Path path) {
  const Result<FileId> file = host_.kernel().open(path);
  if (!file) return std::nullopt;
  witness_.trace.add("{} open {} @{}", host_.name(), brief_path(path),
                     static_cast<std::uint64_t>(*file));
  if (witness_.model && !witness_.model->open(path, {host_.index(), *file})) {
    throw Violation("posix", "{} opens, and should not exist", word(path));
  }
  open_.push_back(*file);
  return *file;
}

void User::close(FileId file) {
  host_.kernel().close(file);
  if (written_ && written_->file == file) {
    host_.node().volume().flush();  // A copy of no bytes has left another file's write held.
    note_flushed();
  }
  written_.reset();
  open_.erase(std::ranges::find(open_, file));
}

void User::note_unreadable(const Error& error, std::string_view where) {
  if (error.code != std::errc::resource_unavailable_try_again) {
    throw Violation("posix", "{} cannot be read: {}", where, outcome_of(fail(error)));
  }
  witness_.trace.add("{} waits for the bytes of {}", host_.name(), where);
  witness_.coverage.add(Event::read_waited);
}

bool User::remembers(FileId file) const {
  if (!written_ || written_->file != file) return false;
  Progress others = shown();
  others[host_.index()] = written_->shown[host_.index()];
  return others == written_->shown;
}

std::optional<Bytes> User::read(FileId file) {
  Result<Bytes> bytes = host_.kernel().read_all(file);
  if (!bytes) {
    note_unreadable(bytes.error(), name_file(file));
    return std::nullopt;
  }
  const auto orphan = orphans_.find(file);
  const Bytes* const due = witness_.model ? &witness_.model->bytes({host_.index(), file})
                           : orphan != orphans_.end() ? &orphan->second
                           : remembers(file)          ? &written_->bytes
                                                      : nullptr;
  if (due && *due != *bytes) {
    throw Violation("posix", "{} holds {}, not {}", name_file(file), quote(*bytes), quote(*due));
  }
  if (!due) witness_.ledger.check_not_blend(*bytes, name_file(file));
  return *std::move(bytes);
}

std::optional<Bytes> User::recall(FileId file) {
  return remembers(file) ? written_->bytes : read(file);
}

bool User::read_part(FileId file, std::uint64_t offset, std::size_t length) {
  const std::optional<Bytes> all = read(file);
  if (!all) return false;
  Kernel& kernel = host_.kernel();
  const Result<Bytes> part = kernel.read(file, offset, length);
  if (!part) note_unreadable(part.error(), name_file(file));
  if (part && *part != part_of(*all, offset, length)) {
    throw Violation("posix", "{} gives {} at {}", name_file(file), quote(*part), offset);
  }
  // Zeros may count as data, but nothing else may lie in a hole.
  const std::uint64_t data = kernel.next_data(file, offset).value_or(UINT64_MAX);
  const std::uint64_t hole = kernel.next_hole(file, offset).value_or(UINT64_MAX);
  const bool is_right = offset < all->size() ? std::min(data, hole) == offset && data != hole &&
                                                   hole <= all->size() &&
                                                   data <= all->find_first_not_of('\0', offset)
                                             : data == UINT64_MAX && hole == UINT64_MAX;
  if (!is_right || kernel.stat(file).value_or(Stat{}).size != all->size()) {
    throw Violation("posix", "{} has a wrong size, or wrong holes from {}", name_file(file),
                    offset);
  }
  return true;
}

// `call` makes the change to the file, and to the bytes that it is given.
bool User::change_bytes(FileId file, const std::string& what, ByteView record,
                        absl::FunctionRef<Result<void>(Bytes&)> call) {
  const std::optional<Bytes> seen = recall(file);
  if (!seen) return false;
  const Ledger::Author writer = author();

  Bytes bytes = *seen;
  if (!accept(fmt::format("@{} {}", static_cast<std::uint64_t>(file), what), call(bytes), false)) {
    return false;
  }
  if (witness_.model) witness_.model->set_bytes({host_.index(), file}, bytes);
  if (orphans_.contains(file)) {
    orphans_[file] = bytes;
  } else if (host_.kernel().stat(file).value_or(Stat{}).links != 0) {
    record.empty() ? witness_.ledger.replaced(writer, *seen, bytes)
                   : witness_.ledger.appended(writer, *seen, record);
  } else if (bytes != *seen) {
    witness_.ledger.check_given_up(*seen, name_file(file));
    witness_.coverage.add(Event::write_to_deleted);
    orphans_[file] = bytes;
  }
  written_ = {file, std::move(bytes), shown()};

  return true;
}

void User::extend_series(const Bytes& before, std::uint64_t offset, ByteView bytes) {
  Bytes so_far = series_.before;
  overwrite(so_far, series_.offset, series_.bytes);
  if (so_far != before || offset != series_.offset + series_.bytes.size())
    series_ = {before, offset};
  series_.bytes += bytes;
}

// A series that outgrows one patch is cut where a chunk ends, which may be inside a write.
void User::note_cut_in_series(const Write& write) {
  if (!series_.writer || write.scattered || write.extents.empty() || write.offset < series_.offset)
    return;
  const std::uint64_t length = write.offset + write.length - series_.offset;
  if (length >= series_.bytes.size()) return;
  Bytes start = series_.before;
  overwrite(start, series_.offset, part_of(series_.bytes, 0, length));
  witness_.ledger.passed_through(*series_.writer, start);
}

bool User::write(FileId file, std::uint64_t offset, ByteView bytes) {
  return change_bytes(file, fmt::format("write {} {}", offset, brief(bytes)), {}, [&](Bytes& all) {
    const Ledger::Author writer = author();
    return host_.kernel().write(file, offset, bytes).map([&] {
      extend_series(all, offset, bytes);
      series_.writer = writer;
      overwrite(all, offset, bytes);
    });
  });
}

bool User::append(FileId file, ByteView payload) {
  const Bytes record = witness_.ledger.make_record(payload);
  return change_bytes(file, "append " + brief(record), record, [&](Bytes& all) {
    all += record;
    return host_.kernel().append(file, record);
  });
}

bool User::truncate(FileId file, std::uint64_t size) {
  return change_bytes(file, fmt::format("truncate {}", size), {}, [&](Bytes& all) {
    all.resize(size);
    return host_.kernel().truncate(file, size);
  });
}

bool User::punch_hole(FileId file, std::uint64_t offset, std::uint64_t length) {
  return change_bytes(file, fmt::format("punch {} {}", offset, length), {}, [&](Bytes& all) {
    overwrite(all, offset, Bytes(part_of(all, offset, length).size(), '\0'));
    return host_.kernel().punch_hole(file, offset, length);
  });
}

bool User::copy_range(FileId from, std::uint64_t from_offset, FileId to, std::uint64_t to_offset,
                      std::uint64_t length) {
  const std::optional<Bytes> source = recall(from);
  if (!source) return false;
  const ByteView offered = part_of(*source, from_offset, length);
  const std::string what = fmt::format("copy {} bytes to {} from {} of @{}", length, to_offset,
                                       from_offset, static_cast<std::uint64_t>(from));
  return change_bytes(to, what, {}, [&](Bytes& all) {
    return host_.kernel()
        .copy_range(from, from_offset, to, to_offset, length)
        .map([&](std::uint64_t copied) {
          if (copied > offered.size() || (copied == 0) != offered.empty()) {
            throw Violation("posix", "{} copies {}", what, copied);
          }
          overwrite(all, to_offset, offered.substr(0, copied));
        });
  });
}

bool User::fsync() {
  host_.node().flush();
  note_flushed();
  const std::uint64_t patches = witness_.history.log_length(host_);
  const Result<void> result = host_.fsync();
  witness_.trace.add("{} fsync: {}", host_.name(), outcome_of(result));
  if (!result) {
    witness_.coverage.add(Event::failed_fsync);
    return false;
  }
  witness_.ledger.acknowledged(host_.index());
  acknowledged_patches_ = patches;
  synced_since_start_ = true;
  return true;
}

void User::restarted() {
  const std::uint64_t patches = witness_.history.log_length(host_);
  if (patches < acknowledged_patches_) {
    throw Violation("durability", "{} has {} patches after a crash; fsync acknowledged {}",
                    host_.name(), patches, acknowledged_patches_);
  }
  if (std::exchange(synced_since_start_, false)) witness_.coverage.add(Event::crash_after_fsync);
  witness_.ledger.crashed(host_.index(), patches);
  std::erase_if(witness_.acts, [&](const Act& act) {
    return act.host == host_.index() && act.seen[act.host] >= patches;
  });
  open_.clear();
  written_.reset();
  orphans_.clear();
}

std::optional<Listing> User::review() {
  host_.node().flush();
  note_flushed();
  witness_.trace.add("{} reads every file", host_.name());
  Result<Listing> listing = host_.kernel().list_tree();
  if (!listing) {
    note_unreadable(listing.error(), word(listing.error().what));
    return std::nullopt;
  }
  witness_.ledger.check_nothing_lost(*listing, shown());
  if (witness_.model) witness_.model->check(*listing);
  return *std::move(listing);
}

}  // namespace patchfs::sim
