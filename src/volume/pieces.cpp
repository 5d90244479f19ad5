#include "volume/pieces.h"

namespace patchfs {

void Pieces::add(std::shared_ptr<const Bytes> source, std::size_t skip, std::size_t length) {
  ByteView piece = ByteView(*source).substr(skip, length);
  // Or a read of many short extents would hold many whole chunks.
  if (length < source->size() / 4) {
    source = std::make_shared<const Bytes>(piece);
    piece = *source;
  }
  sources_.push_back(std::move(source));
  views_.push_back(piece);
  size_ += length;
}

void Pieces::pad_to(std::size_t size) {
  if (size > size_) add(std::make_shared<const Bytes>(size - size_, '\0'), 0, size - size_);
}

Bytes Pieces::joined() const {
  Bytes bytes;
  bytes.reserve(size_);
  for (const ByteView piece : views_) bytes += piece;
  return bytes;
}

}  // namespace patchfs
