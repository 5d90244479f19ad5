#include "volume/impact.h"

#include <algorithm>

namespace patchfs {
namespace {

template <class T>
void make_set(std::vector<T>& values) {
  std::ranges::sort(values);
  values.erase(std::unique(values.begin(), values.end()), values.end());
}

}  // namespace

Impact::Impact(const Queue& queue, Files& files, const Spelling& spelling)
    : before_(queue.tree()), after_(queue.upcoming_tree()), files_(files), spelling_(spelling) {
  // Merges come first, since they say which of the kernel's directories an entry will be in.
  queue.for_each_upcoming_key([&](ByteView key) {
    if (kind_of(key) == Kind::link) on_link(key_part<Id>(key));
  });
  // A patch that is applied again may change one row of a file and leave the others as they were,
  // its times included. So each row counts on its own.
  queue.for_each_upcoming_key([&](ByteView key) {
    const auto id = key_part<Id>(key);
    const Kind kind = kind_of(key);
    if (kind == Kind::version) {
      const std::optional<Version> version = find<Version>(after_, id);
      if (version && !version->replaced) add_file(inode_of(after_, *version));
    } else if (kind == Kind::link) {
      // A copy's tag spells its name.
      if (const auto link = load<Link>(after_, id); link.tag) add_file(link.place.directory);
    } else if (kind == Kind::conflict) {
      if (after_.get(key) && !before_.get(key))
        new_copies_.push_back(key_part<Id>(key, kGroupBytes));
    } else if (kind == Kind::token) {
      tokens_.push_back(id);
    } else if (kind == Kind::estate) {
      moves_many_tokens_ = true;
    } else if (add_file(id)) {
      if (kind == Kind::entry) on_entry(key);
      if (kind == Kind::inode) on_inode(id);
    }
  });
  make_set(stale_.names);
  make_set(stale_.files);
}

absl::InlinedVector<FileId, 1> Impact::files_of(Id inode) const {
  auto files = files_.of(inode);
  for (auto [move, end] = moves_.equal_range(inode); move != end; ++move)
    files.push_back(move->second);
  return files;
}

bool Impact::add_file(Id inode) {
  const auto known = files_of(inode);
  stale_.files.insert(stale_.files.end(), known.begin(), known.end());
  return !known.empty();
}

void Impact::on_link(Id id) {
  const auto known = files_.of(id);
  const Id merged = known.empty() ? id : resolve_alias(after_, id);
  if (merged == id) return;
  for (const FileId file : known) {
    moves_.emplace(merged, file);
    stale_.files.push_back(file);
  }
  // The kernel may remember any of these as absent.
  scan_group(after_, merged, Kind::entry, [&](Row row) {
    add_name(load<Link>(after_, key_part<Id>(row.value)));
    return true;
  });
}

void Impact::on_inode(Id id) {
  if (!files_.is_open(id)) return;
  changed_inodes_.push_back(id);
  const auto inode = load<Inode>(before_, id);
  const std::optional<Version> shown = find<Version>(after_, inode.version);
  const Id holder = shown ? inode_of(after_, *shown) : id;
  if (holder == id) return;
  changed_inodes_.push_back(holder);
  for (const FileId file : files_.of(id)) moves_.emplace(holder, file);
  for (const Id link : live_links(before_, id, inode)) add_name(load<Link>(before_, link));
}

void Impact::on_entry(ByteView key) {
  const std::optional<ByteView> before = before_.get(key);
  const std::optional<ByteView> after = after_.get(key);
  if (before == after) return;
  add_name(after ? load<Link>(after_, key_part<Id>(*after))
                 : load<Link>(before_, key_part<Id>(before.value_or(""))));
}

void Impact::add_name(const Link& link) {
  if (link.tag) return;  // The names of copies are never cached.
  for (const FileId directory : files_of(link.place.directory)) {
    stale_.names.push_back({directory, spelling_.plain_name(link.place)});
  }
}

void Impact::follow() {
  for (const auto& [inode, file] : moves_) files_.move(file, inode);
  for (const Id inode : changed_inodes_) files_.review(inode);
}

}  // namespace patchfs
