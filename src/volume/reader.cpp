#include "volume/reader.h"

#include "tree/extents.h"

namespace patchfs {

Result<std::shared_ptr<const Bytes>> Reader::source_of(const Extent& extent) {
  if (extent.chunk) return chunks_.read(*extent.chunk);
  std::optional<Bytes> plain = key_.open(extent.tiny);
  if (!plain) return fail(std::errc::io_error);
  return std::make_shared<const Bytes>(*std::move(plain));
}

Result<Pieces> Reader::read(const View& tree, const Version& version, std::uint64_t offset,
                            std::size_t length, Effort effort) {
  Pieces pieces;
  if (offset >= version.size) return pieces;
  length = std::min(length, version.size - offset);
  bool waiting = false;
  for (const Extent& extent : read_extents(tree, version.map, offset, offset + length)) {
    if (effort == Effort::opened_chunks && extent.chunk && !chunks_.is_open(*extent.chunk))
      return fail(std::errc::operation_canceled);
    const auto source = source_of(extent);
    if (!source && source.error().code == std::errc::resource_unavailable_try_again) {
      fetch_(extent.chunk.value_or(ChunkId{}));
      waiting = true;
    } else if (!source || (*source)->size() < std::size_t{extent.skip} + extent.length) {
      return fail(std::errc::io_error);
    } else {
      pieces.pad_to(extent.at - offset);
      pieces.add(*source, extent.skip, extent.length);
    }
  }
  if (waiting) return fail(std::errc::resource_unavailable_try_again);
  pieces.pad_to(length);
  return pieces;
}

}  // namespace patchfs
