#include "volume/files.h"

#include <algorithm>

namespace patchfs {
namespace {

Bytes key_of(Id inode, const Vintage& vintage) {
  return make_key(vintage.label, inode, vintage.version, vintage.size);
}

}  // namespace

Files::Files(const View& tree, ChunkStore& chunks) : tree_(tree), chunks_(chunks) {
  files_[kRootFile].inode = kRoot;
  by_inode_.emplace(kRoot, kRootFile);
  files_[kSnapshotsFile].lookups = 1;
}

File* Files::find(FileId id) {
  const auto file = files_.find(id);
  return file == files_.end() ? nullptr : &file->second;
}

absl::InlinedVector<FileId, 1> Files::of(Id inode) const {
  absl::InlinedVector<FileId, 1> ids;
  for (auto entry = by_inode_.lower_bound(inode); entry != by_inode_.end() && entry->first == inode;
       ++entry) {
    ids.push_back(entry->second);
  }
  return ids;
}

bool Files::is_open(Id inode) const {
  return std::ranges::any_of(of(inode), [&](FileId id) { return files_.at(id).opens > 0; });
}

const View& Files::tree_of(const File& file) const {
  if (file.vintage) return file.vintage->tree;
  return file.orphan ? *file.orphan : tree_;
}

FileId Files::look_up(Id inode) {
  const auto known = of(inode);
  const FileId id = known.empty() ? FileId{++last_id_} : known.front();
  File& file = files_[id];
  file.inode = inode;
  ++file.lookups;
  if (known.empty()) by_inode_.emplace(inode, id);
  return id;
}

FileId Files::look_up(Id inode, const Vintage& vintage) {
  const auto [known, is_new] = by_vintage_.try_emplace(key_of(inode, vintage));
  if (is_new) known->second = FileId{static_cast<std::uint64_t>(kSnapshotsFile) + ++last_id_};
  File& file = files_[known->second];
  file.inode = inode;
  ++file.lookups;
  if (is_new) file.vintage = std::make_unique<Vintage>(vintage);
  *file.vintage = vintage;
  return known->second;
}

void Files::forget(FileId id, std::uint64_t lookups) {
  File* file = find(id);
  if (file == nullptr || id == kRootFile || id == kSnapshotsFile) return;
  file->lookups -= std::min(lookups, file->lookups);
  if (file->lookups > 0 || file->opens > 0) return;
  if (file->vintage) by_vintage_.erase(key_of(file->inode, *file->vintage));
  detach(id);
  files_.erase(id);
}

void Files::move(FileId id, Id inode) {
  detach(id);
  files_.at(id).inode = inode;
  by_inode_.emplace(inode, id);
}

void Files::detach(FileId id) {
  const auto [first, end] = by_inode_.equal_range(files_.at(id).inode);
  const auto entry = std::find_if(first, end, [&](const auto& one) { return one.second == id; });
  if (entry != end) by_inode_.erase(entry);
}

void Files::spoil(Id inode) { std::ranges::copy(of(inode), std::back_inserter(stale_.files)); }

void Files::spoil(Id directory, ByteView name) {
  spoil(directory);
  for (const FileId id : of(directory)) stale_.names.push_back({id, Bytes(name)});
}

void Files::spoil_others(FileId used, ByteView name) {
  for (const FileId id : of(files_.at(used).inode)) {
    if (id == used) continue;
    stale_.files.push_back(id);
    if (!name.empty()) stale_.names.push_back({id, Bytes(name)});
  }
}

void Files::spoil_if_shared(Id inode) {
  if (of(inode).size() > 1) spoil(inode);
}

void Files::spoil_all() {
  for (const auto& [id, file] : files_) stale_.files.push_back(id);
}

Stale Files::take_stale() {
  taken_ = drop_point();
  return std::exchange(stale_, {});
}

void Files::review(Id inode) {
  for (const FileId id : of(inode)) {
    File& file = files_.at(id);
    if (file.opens == 0) continue;
    if (const std::optional<Inode> now = patchfs::find<Inode>(tree_, inode)) {
      file.orphan = now->names > 0 ? nullptr : std::make_unique<Orphan>(tree_, inode, chunks_);
    }
  }
}

}  // namespace patchfs
