#include "mount/mappings.h"

#include <unistd.h>

#include <algorithm>

namespace patchfs {
namespace {

// A change may wait long for a drop. Any further pages are written back whole.
constexpr std::size_t kMaxKeptBytes = 64 * kMiB;

std::size_t page_bytes() { return getpagesize(); }

// Calls `visit(page_offset, skip, part)` for each part of `bytes` that lies in one page.
template <class Visit>
void for_each_page(std::uint64_t offset, ByteView bytes, Visit visit) {
  while (!bytes.empty()) {
    const std::size_t skip = offset % page_bytes();
    const ByteView part = bytes.substr(0, page_bytes() - skip);
    visit(offset - skip, skip, part);
    offset += part.size();
    bytes.remove_prefix(part.size());
  }
}

void add_differences(std::vector<Mappings::Store>& stores, std::uint64_t offset, ByteView before,
                     ByteView now) {
  for (std::size_t begin = 0; begin < now.size(); ++begin) {
    std::size_t end = begin;
    while (end < now.size() && now[end] != before[end]) ++end;
    if (end > begin) stores.push_back({offset + begin, now.substr(begin, end - begin)});
    begin = end;
  }
}

}  // namespace

void Mappings::closed(FileId file) {
  if (--files_.at(file).handles == 0) files_.erase(file);
}

void Mappings::note_read(FileId file, std::uint64_t offset, const Pieces& pieces) {
  const auto found = files_.find(file);
  if (found == files_.end()) return;
  auto& pages = found->second.pages;
  for_each_page(offset, pieces.joined(), [&](std::uint64_t page, std::size_t, ByteView part) {
    if (!pages.contains(page) && ++page_count_ * page_bytes() > kMaxKeptBytes) return;
    pages[page].assign(part).resize(page_bytes());
  });
}

void Mappings::note_written(FileId file, std::uint64_t offset, ByteView bytes) {
  const auto found = files_.find(file);
  if (found == files_.end() || found->second.pages.empty()) return;
  auto& pages = found->second.pages;
  for_each_page(offset, bytes, [&](std::uint64_t page, std::size_t skip, ByteView part) {
    if (const auto kept = pages.find(page); kept != pages.end())
      kept->second.replace(skip, part.size(), part);
  });
}

void Mappings::will_show(SizeOf size_of) {
  for (auto& [id, file] : files_) {
    if (!file.is_stale) file.former_size = size_of(id).value_or(0);
  }
}

std::optional<std::uint64_t> Mappings::shown(FileId file) {
  const auto found = files_.find(file);
  if (found == files_.end()) return std::nullopt;
  found->second.is_stale = true;
  return found->second.former_size;
}

void Mappings::taken_in() {
  for (auto& [id, file] : files_) file = {.handles = file.handles};
  page_count_ = 0;
}

std::vector<Mappings::Store> Mappings::stores_in(FileId file, std::uint64_t offset,
                                                 ByteView bytes) const {
  const auto found = files_.find(file);
  if (found == files_.end() || !found->second.is_stale) return {{offset, bytes}};
  const File& stale = found->second;

  if (stale.former_size > offset) {
    const std::uint64_t length = stale.former_size - offset;
    if (bytes.find_first_not_of('\0', length) == ByteView::npos) bytes = bytes.substr(0, length);
  }
  std::vector<Store> stores;
  for_each_page(offset, bytes, [&](std::uint64_t page, std::size_t skip, ByteView part) {
    const auto kept = stale.pages.find(page);
    if (kept == stale.pages.end()) return stores.push_back({page + skip, part});
    add_differences(stores, page + skip, ByteView(kept->second).substr(skip), part);
  });
  return stores;
}

}  // namespace patchfs
