#include "mount/caller.h"

#include <unistd.h>

namespace patchfs {

Caller::Caller(Context& context, const Request& request)
    : context_(context),
      local_(request.caller()),
      is_squashed_(context.ids.squashes_root && local_.uid == 0),
      is_checked_(is_squashed_ || (local_.uid == kNobody && !context.ids.users.empty()) ||
                  (local_.gid == kNobody && local_.uid != 0 && !context.ids.groups.empty())) {}

std::uint32_t Caller::uid() const {
  return is_squashed_ ? kNobody : context_.ids.users.to_volume(local_.uid).value_or(kNobody);
}

std::uint32_t Caller::gid() const {
  return is_squashed_ ? kNobody : context_.ids.groups.to_volume(local_.gid).value_or(kNobody);
}

Result<void> Caller::may(int access, FileId file) const {
  if (!is_checked_) return {};
  const Result<Stat> stat = context_.volume.stat(file);
  PATCHFS_TRY(stat);
  const std::uint32_t granted = stat->mode >> (stat->uid == uid() ? 6 : stat->gid == gid() ? 3 : 0);
  if ((access & ~granted) == 0) return {};
  return fail(std::errc::permission_denied);
}

// One who is not mapped would not own what it made.
Result<void> Caller::may_create_in(FileId directory) const {
  if (local_.uid != 0 && !context_.ids.users.to_volume(local_.uid))
    return fail(std::errc::value_too_large);
  return may(W_OK | X_OK, directory);
}

Result<void> Caller::is_privileged() const {
  if (is_squashed_) return fail(std::errc::operation_not_permitted);
  return {};
}

Result<void> Caller::owns(FileId file) const {
  if (!is_checked_ || context_.volume.stat(file).value_or(Stat{}).uid == uid()) return {};
  return fail(std::errc::operation_not_permitted);
}

Result<void> Caller::may_change_entry(FileId directory, ByteView name) const {
  if (!is_checked_) return {};
  PATCHFS_TRY(may(W_OK | X_OK, directory));
  if ((context_.volume.stat(directory)->mode & S_ISVTX) == 0 || owns(directory)) return {};
  const Result<Found> found = context_.volume.lookup(directory, name);
  if (!found) return {};
  Result<void> is_own = owns(found->file);
  context_.volume.forget(found->file, 1);
  return is_own;
}

Result<void> Caller::may_set(FileId file, const NewAttributes& attributes,
                             bool only_touches) const {
  if (!is_checked_) return {};
  if (attributes.uid.value_or(uid()) != uid() || attributes.gid.value_or(gid()) != gid())
    return fail(std::errc::operation_not_permitted);
  return only_touches && may(W_OK, file) ? Result<void>() : owns(file);
}

bool is_open_to_all(Context& context, FileId directory) {
  if (!context.ids.squashes_root && context.ids.users.empty() && context.ids.groups.empty())
    return true;
  constexpr std::uint32_t kSearch = S_IXUSR | S_IXGRP | S_IXOTH;
  return (context.volume.stat(directory).value_or(Stat{}).mode & kSearch) == kSearch;
}

}  // namespace patchfs
