#include "volume/orphan.h"

#include "tree/apply.h"
#include "tree/graves.h"

namespace patchfs {

Orphan::Orphan(const View& tree, Id inode, ChunkStore& chunks) : chunks_(chunks) {
  const auto file = load<Inode>(tree, inode);
  auto version = load<Version>(tree, file.version);
  last_link_ = load<Link>(tree, file.removed);
  tidied_ = !version.is_within(version.covered_by_user);
  version.body = inode;
  save(*this, inode, file);
  save(*this, file.version, version);
  const auto copy = [&](Row row) {
    put(Bytes(row.key), Bytes(row.value));
    return true;
  };
  scan_group(tree, version.map, Kind::extent, copy);
  scan_group(tree, inode, Kind::xattr, copy);
}

Orphan::~Orphan() {
  rows_.scan({}, {}, [&](Row row) {
    unpin(row);
    return true;
  });
}

void Orphan::edit(Change change, Time time) {
  const Stamp stamp{.time_ns = ++edits_};
  const Patch patch{
      .id = {UINT64_MAX, edits_}, .stamp = stamp, .time = time, .change = std::move(change)};
  apply(patch, *this);
  while (first_grave(*this, {}, stamp)) collect(*this, {{}, stamp});
  diverged_ |=
      std::holds_alternative<Write>(patch.change) || std::holds_alternative<Append>(patch.change);
}

void Orphan::unpin(Row row) {
  for_each_chunk(row, [&](const ChunkId& chunk) { chunks_.unpin(chunk); });
}

void Orphan::put(Bytes key, Bytes value) {
  for_each_chunk({key, value}, [&](const ChunkId& chunk) { chunks_.pin(chunk); });
  if (const std::optional<ByteView> old = rows_.get(key)) unpin({key, *old});
  rows_.put(std::move(key), std::move(value));
}

void Orphan::erase(Bytes key) {
  if (const std::optional<ByteView> old = rows_.get(key)) unpin({key, *old});
  rows_.erase(std::move(key));
}

}  // namespace patchfs
