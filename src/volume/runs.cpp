#include "volume/runs.h"

#include <algorithm>

namespace patchfs {

Runs::Runs(std::optional<std::uint64_t> offset, ByteView bytes)
    : bytes_(bytes.size()), are_appends_(!offset), is_stream_(offset.has_value()) {
  runs_.push_back({offset.value_or(0), Bytes(bytes)});
}

bool Runs::add(std::optional<std::uint64_t> offset, ByteView bytes) {
  if (offset.has_value() == are_appends_) return false;
  const std::uint64_t from = offset.value_or(bytes_);
  const auto later = std::ranges::upper_bound(runs_, from, {}, &Run::offset);
  if (later != runs_.end() && later->offset < from + bytes.size()) return false;
  is_stream_ &= from == runs_.back().end();

  const bool is_apart = later == runs_.begin() || std::prev(later)->end() < from;
  Run& run = is_apart ? *runs_.insert(later, Run{from}) : *std::prev(later);
  bytes_ -= run.bytes.size();
  run.bytes.replace(from - run.offset, bytes.size(), bytes);
  run.replaced_bytes.reset();
  bytes_ += run.bytes.size();
  return true;
}

void Runs::drop_front(std::size_t bytes) {
  Run& run = runs_.front();
  run.bytes.erase(0, bytes);
  run.offset += bytes;
  run.replaced_bytes.reset();
  bytes_ -= bytes;
}

}  // namespace patchfs
