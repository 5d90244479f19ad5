#include "mount/mappings.h"

#include <unistd.h>

#include <algorithm>

namespace patchfs {
namespace {

// A change may wait long for a drop. Any further pages are written back whole.
constexpr std::size_t kMaxKeptBytes = 64 * kMiB;

std::size_t page_bytes() { return getpagesize(); }

// Calls `visit(page, skip, part)` for each part of `bytes` that lies in one page.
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

// Joins it to the last, if that ends where it begins.
void add_byte(std::vector<Mappings::Store>& stores, std::uint64_t offset, const char* byte) {
  if (stores.empty() || stores.back().offset + stores.back().bytes.size() != offset)
    return stores.push_back({offset, {byte, 1}});
  ByteView& last = stores.back().bytes;
  last = {last.data(), last.size() + 1};
}

}  // namespace

void Mappings::closed(FileId file) {
  if (--handles_.at(file) == 0) handles_.erase(file);
}

void Mappings::note_read(FileId file, std::uint64_t offset, const Pieces& pieces) {
  const auto found = watched_.find(file);
  if (found == watched_.end()) return;
  Watched& watched = found->second;
  if (watched.is_shown || kept_bytes_ >= kMaxKeptBytes) {
    for (std::size_t skip = 0; skip < pieces.size(); skip += page_bytes())
      watched.pages.erase(offset + skip);
    return;
  }
  for_each_page(offset, pieces.joined(), [&](std::uint64_t page, std::size_t, ByteView part) {
    if (!watched.pages.contains(page)) kept_bytes_ += page_bytes();
    watched.pages[page].assign(part).resize(page_bytes());
  });
}

void Mappings::note_written(FileId file, std::uint64_t offset, ByteView bytes) {
  const auto found = watched_.find(file);
  if (found == watched_.end()) return;
  auto& pages = found->second.pages;
  for_each_page(offset, bytes, [&](std::uint64_t page, std::size_t skip, ByteView part) {
    if (part.size() == page_bytes()) pages.erase(page);  // Nothing of it is old.
    if (const auto kept = pages.find(page); kept != pages.end())
      kept->second.replace(skip, part.size(), part);
  });
}

void Mappings::watch(FileId file) {
  if (is_open(file)) watched_.try_emplace(file);
}

void Mappings::will_show(absl::FunctionRef<std::uint64_t(FileId)> size_of) {
  for (auto& [file, watched] : watched_) {
    if (!watched.is_shown) watched.former_size = size_of(file);
  }
}

void Mappings::shown(std::span<const FileId> stale) {
  for (const FileId file : stale) {
    if (const auto found = watched_.find(file); found != watched_.end())
      found->second.is_shown = true;
  }
  absl::erase_if(watched_, [](const auto& file) { return !file.second.is_shown; });
}

void Mappings::taken_in() {
  for (auto& [file, watched] : watched_) {
    if (watched.is_shown) watched.former_size = kMaxFileBytes;
  }
}

void Mappings::forget_changes() {
  absl::erase_if(watched_, [](const auto& file) { return file.second.is_shown; });
  kept_bytes_ = 0;
}

std::uint64_t Mappings::former_size(FileId file) const {
  const Watched* watched = find_shown(file);
  return watched != nullptr ? watched->former_size : kMaxFileBytes;
}

std::vector<Mappings::Store> Mappings::stores_in(FileId file, std::uint64_t offset, ByteView bytes,
                                                 std::uint64_t known_size) const {
  const Watched* watched = find_shown(file);
  const bool has_old_pages = watched != nullptr && !watched->pages.empty();
  const std::uint64_t former = former_size(file);
  if (!has_old_pages && offset + bytes.size() <= std::min(known_size, former))
    return {{offset, bytes}};

  std::vector<Store> stores;
  for_each_page(offset, bytes, [&](std::uint64_t page, std::size_t skip, ByteView part) {
    const bool is_old = has_old_pages && watched->pages.contains(page);
    const ByteView old = is_old ? ByteView(watched->pages.at(page)).substr(skip) : ByteView();
    const auto end_in_page = [&](std::uint64_t size) { return size > page ? size : kMaxFileBytes; };
    const std::uint64_t zeroed_from = std::min(end_in_page(known_size), end_in_page(former));
    for (std::size_t i = 0; i < part.size(); ++i) {
      const std::uint64_t at = page + skip + i;
      const bool is_unchanged = is_old && part[i] == old[i];
      const bool is_zeroed = at >= zeroed_from && part[i] == '\0';
      if (!is_unchanged && !is_zeroed) add_byte(stores, at, &part[i]);
    }
  });
  return stores;
}

const Mappings::Watched* Mappings::find_shown(FileId file) const {
  const auto found = watched_.find(file);
  return found != watched_.end() && found->second.is_shown ? &found->second : nullptr;
}

}  // namespace patchfs
