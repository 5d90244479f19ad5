#include "chunks/slicer.h"

#include <utility>

namespace patchfs {

void Slicer::advance(ByteView run) {
  PATCHFS_ASSERT(run.size() >= ended_bytes_ + named_bytes_);
  for (run.remove_prefix(ended_bytes_); run.size() > named_bytes_;) {
    const std::size_t length = chunker_.cut(run, named_bytes_);
    namer_.add(run.substr(named_bytes_, length - named_bytes_));
    named_bytes_ = length;
    if (length == run.size()) return;
    ended_.push_back({std::exchange(named_bytes_, 0), namer_.finish()});
    ended_bytes_ += length;
    run.remove_prefix(length);
  }
}

std::vector<Slicer::Slice> Slicer::take_ended(ByteView run) {
  advance(run);
  ended_bytes_ = 0;
  return std::exchange(ended_, {});
}

std::vector<Slicer::Slice> Slicer::take_all(ByteView run) {
  std::vector<Slice> slices = take_ended(run);
  if (named_bytes_ > 0) slices.push_back({std::exchange(named_bytes_, 0), namer_.finish()});
  return slices;
}

void Slicer::start_anew() {
  if (std::exchange(named_bytes_, 0) > 0) namer_.finish();
  ended_.clear();
  ended_bytes_ = 0;
}

}  // namespace patchfs
