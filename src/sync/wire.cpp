#include "sync/wire.h"

#include <zstd.h>

#include <algorithm>

namespace patchfs {

LogReport Report::of(NodeId node) const {
  const auto log = std::ranges::lower_bound(logs, node, {}, &LogReport::node);
  return log != logs.end() && log->node == node ? *log : LogReport{};
}

Bytes to_frame(const Envelope& envelope) {
  return encode(envelope).insert(0, make_key(kWireFormat));
}

Result<Envelope> from_frame(ByteView frame) {
  if (frame.empty()) return fail(std::errc::bad_message, "it sent an empty frame");
  if (const auto format = key_part<std::uint8_t>(frame); format != kWireFormat) {
    return fail(std::errc::protocol_not_supported,
                "it speaks wire format {}, and this node speaks format {}\n"
                "Install the same version of PatchFS on both.",
                format, kWireFormat);
  }
  std::optional<Envelope> envelope = decode<Envelope>(frame.substr(1));
  if (!envelope) return fail(std::errc::bad_message, "it sent a malformed frame");
  return *std::move(envelope);
}

Bytes compress_strings(std::vector<Bytes> strings) {
  const Bytes plain = encode(Strings{std::move(strings)});
  Bytes packed(ZSTD_compressBound(plain.size()), '\0');
  const std::size_t size =
      ZSTD_compress(packed.data(), packed.size(), plain.data(), plain.size(), 1);
  PATCHFS_ASSERT(ZSTD_isError(size) == 0);
  packed.resize(size);
  return packed;
}

Result<std::vector<Bytes>> expand_strings(ByteView packed, std::size_t limit_bytes) {
  // The values that mean "unknown" and "error" are above any limit.
  const std::uint64_t size = ZSTD_getFrameContentSize(packed.data(), packed.size());
  if (size <= limit_bytes) {
    Bytes plain(size, '\0');
    if (ZSTD_decompress(plain.data(), plain.size(), packed.data(), packed.size()) == size) {
      if (std::optional<Strings> list = decode<Strings>(plain)) return std::move(list->strings);
    }
  }
  return fail(std::errc::bad_message, "it sent a batch that is malformed or too large");
}

}  // namespace patchfs
