// Requests about directories and their entries.
#include <fcntl.h>
#include <unistd.h>

#include <cstdio>
#include <span>

#include "mount/caller.h"
#include "mount/calls.h"

namespace patchfs {
namespace {

// Which file a request finds is not known in time to hold it back. So if it comes too early for the
// size, the kernel is made to ignore the attributes and ask again. That notice waits for nothing.
struct stat attributes_of(Context& context, const Found& found) {
  if (context.coherence.is_rising(found.file))
    fuse_lowlevel_notify_inval_inode(context.session, static_cast<fuse_ino_t>(found.file), -1, 0);
  return to_posix(found.stat, context.ids);
}

fuse_entry_param to_entry(Context& context, FileId directory, ByteView name, const Found& found) {
  return {.ino = static_cast<fuse_ino_t>(found.file),
          .attr = attributes_of(context, found),
          .attr_timeout = context.coherence.lease_attributes(found.file, found.stat),
          .entry_timeout = is_open_to_all(context, directory)
                               ? context.coherence.lease_name(directory, name)
                               : 0};
}

void answer_entry(Context& context, Request& request, FileId directory, ByteView name,
                  const Result<Found>& found) {
  if (!request.accepts(found)) return;
  const fuse_entry_param entry = to_entry(context, directory, name, *found);
  fuse_reply_entry(request.take(), &entry);
}

Result<Found> make(Context& context, const Request& request, FileId directory, ByteView name,
                   NewFile file) {
  const Caller caller(context, request);
  PATCHFS_TRY(caller.may_create_in(directory));
  file.uid = caller.uid();
  file.gid = caller.gid();
  return context.volume.create(directory, name, file);
}

void answer_notifier(Context& context, Request& request, const Found& found) {
  context.coherence.lease_attributes(found.file, found.stat);
  // With a lease, one file could be read through the gate before the next has its size.
  const double lease = found.file == SideDoor::kDirectory ? Coherence::kLeaseSeconds : 0;
  const fuse_entry_param entry{.ino = static_cast<fuse_ino_t>(found.file),
                               .attr = attributes_of(context, found),
                               .attr_timeout = lease,
                               .entry_timeout = lease};
  fuse_reply_entry(request.take(), &entry);
}

void on_lookup(Context& context, Request request, fuse_ino_t parent, const char* name) {
  const FileId directory{parent};
  if (context.notifier.is_asking(request.caller().pid)) {
    if (const std::optional<Found> found = context.side_door.lookup(directory, name)) {
      return answer_notifier(context, request, *found);
    }
  }
  if (directory == SideDoor::kDirectory)
    return request.refuse(std::errc::no_such_file_or_directory);
  if (!request.accepts(Caller(context, request).may(X_OK, directory))) return;
  const Result<Found> found = context.volume.lookup(directory, name);
  if (!found && found.error().code == std::errc::no_such_file_or_directory) {
    const fuse_entry_param absent{.entry_timeout = context.coherence.lease_name(directory, name)};
    fuse_reply_entry(request.take(), &absent);
    return;
  }
  answer_entry(context, request, directory, name, found);
}

void forget(Context& context, FileId file, std::uint64_t lookups) {
  context.volume.forget(file, context.side_door.forget(file, lookups));
}

void on_forget(Context& context, Request request, fuse_ino_t file, std::uint64_t lookups) {
  fuse_reply_none(request.take());
  forget(context, FileId{file}, lookups);
}

void on_forget_many(Context& context, Request request, std::size_t count, fuse_forget_data* files) {
  fuse_reply_none(request.take());
  for (const fuse_forget_data& file : std::span(files, count)) {
    forget(context, FileId{file.ino}, file.nlookup);
  }
}

void on_mknod(Context& context, Request request, fuse_ino_t parent, const char* name, mode_t mode,
              dev_t device) {
  answer_entry(context, request, FileId{parent}, name,
               make(context, request, FileId{parent}, name, {.mode = mode, .device = device}));
}

void on_mkdir(Context& context, Request request, fuse_ino_t parent, const char* name, mode_t mode) {
  on_mknod(context, std::move(request), parent, name, S_IFDIR | mode, 0);
}

void on_symlink(Context& context, Request request, const char* target, fuse_ino_t parent,
                const char* name) {
  const NewFile link{.mode = S_IFLNK | ACCESSPERMS, .target = target};
  answer_entry(context, request, FileId{parent}, name,
               make(context, request, FileId{parent}, name, link));
}

void on_create(Context& context, Request request, fuse_ino_t parent, const char* name, mode_t mode,
               fuse_file_info* handle) {
  const Result<Found> found = make(context, request, FileId{parent}, name, {.mode = mode});
  if (!found && found.error().code == std::errc::file_exists && (handle->flags & O_EXCL) == 0) {
    // Another site's file has appeared since the lookup.
    return request.refuse(kLookAgain);
  }
  if (!request.accepts(found)) return;
  if (!request.accepts(open_handle(context, found->file, *handle))) {
    return context.volume.forget(found->file, 1);
  }
  const fuse_entry_param entry = to_entry(context, FileId{parent}, name, *found);
  fuse_reply_create(request.take(), &entry, handle);
}

void on_link(Context& context, Request request, fuse_ino_t file, fuse_ino_t parent,
             const char* name) {
  const Caller caller(context, request);
  if (!request.accepts(caller.may(W_OK | X_OK, FileId{parent})) ||
      !request.accepts(caller.owns(FileId{file})))
    return;
  answer_entry(context, request, FileId{parent}, name,
               context.volume.link(FileId{file}, FileId{parent}, name));
}

void on_unlink(Context& context, Request request, fuse_ino_t parent, const char* name) {
  if (!request.accepts(Caller(context, request).may_change_entry(FileId{parent}, name))) return;
  request.finish(context.volume.unlink(FileId{parent}, name));
}

void on_rmdir(Context& context, Request request, fuse_ino_t parent, const char* name) {
  if (!request.accepts(Caller(context, request).may_change_entry(FileId{parent}, name))) return;
  request.finish(context.volume.remove_directory(FileId{parent}, name));
}

void on_rename(Context& context, Request request, fuse_ino_t parent, const char* name,
               fuse_ino_t new_parent, const char* new_name, unsigned flags) {
  RenameMode mode{};
  switch (flags) {
    case 0: mode = RenameMode::replace; break;
    case RENAME_NOREPLACE: mode = RenameMode::no_replace; break;
    case RENAME_EXCHANGE: mode = RenameMode::exchange; break;
    default: return request.refuse(std::errc::invalid_argument);
  }
  const Caller caller(context, request);
  if (!request.accepts(caller.may_change_entry(FileId{parent}, name)) ||
      !request.accepts(caller.may_change_entry(FileId{new_parent}, new_name)))
    return;
  context.coherence.renamed(FileId{parent}, name);
  context.coherence.renamed(FileId{new_parent}, new_name);
  request.finish(context.volume.rename(FileId{parent}, name, FileId{new_parent}, new_name, mode));
}

// The kernel caches no listing: it fills that cache without a lock that a notice would wait for.
void on_list(Context& context, Request request, fuse_ino_t parent, std::size_t room, off_t offset,
             fuse_file_info* /*handle*/) {
  const FileId directory{parent};
  if (!request.accepts(Caller(context, request).may(R_OK, directory))) return;
  Bytes page(room, '\0');
  std::size_t used = 0;
  const Result<void> outcome = context.volume.list(directory, offset, [&](const Listed& listed) {
    const char* name = listed.name.c_str();
    if (fuse_add_direntry_plus(request.get(), nullptr, 0, name, nullptr, 0) > room - used) {
      return false;
    }
    fuse_entry_param entry{};
    entry.attr.st_ino = listed.number;
    entry.attr.st_mode = listed.type;
    // The kernel counts no lookup for "." and "..".
    if (listed.inode)
      entry = to_entry(context, directory, listed.name, context.volume.lookup(listed));
    used += fuse_add_direntry_plus(request.get(), page.data() + used, room - used, name, &entry,
                                   static_cast<off_t>(listed.offset));
    return true;
  });
  if (used > 0 || request.accepts(outcome)) request.answer(ByteView(page).substr(0, used));
}

}  // namespace

void add_name_calls(fuse_lowlevel_ops& operations) {
  operations.lookup = Callback<on_lookup>::call;
  operations.forget = Callback<on_forget>::call;
  operations.forget_multi = Callback<on_forget_many>::call;
  operations.mknod = Callback<on_mknod>::call;
  operations.mkdir = Callback<on_mkdir>::call;
  operations.symlink = Callback<on_symlink>::call;
  operations.create = Callback<on_create>::call;
  operations.link = Callback<on_link>::call;
  operations.unlink = Callback<on_unlink>::call;
  operations.rmdir = Callback<on_rmdir>::call;
  operations.rename = Callback<on_rename>::call;
  operations.readdirplus = Callback<on_list>::call;
}

}  // namespace patchfs
