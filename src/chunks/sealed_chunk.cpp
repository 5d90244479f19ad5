#include "chunks/sealed_chunk.h"

#include <zstd.h>

#include <bit>
#include <memory>

#include "crypto/hash.h"

namespace patchfs {
namespace {

enum class Encoding : std::uint8_t { raw, zstd };
using Length = std::uint32_t;

constexpr std::size_t kBoxOffset = sizeof(Length) + sizeof(ChunkId);
constexpr std::size_t kChecksumBytes = sizeof(std::uint64_t);
constexpr std::size_t kFramingBytes = kBoxOffset + kChecksumBytes;
constexpr std::size_t kPayloadOffset = sizeof(Encoding) + sizeof(Length);
constexpr int kZstdLevel = 3;

// Keeps six significant bits, which blurs the length at a cost of at most 3%.
constexpr std::size_t padded(std::size_t length) {
  const std::size_t step = std::max<std::size_t>(16, std::bit_floor(length) / 32);
  return (length + step - 1) / step * step;
}
static_assert(padded(kMaxChunkBytes) == kMaxChunkBytes);
static_assert(kFramingBytes + kSealingOverheadBytes + kPayloadOffset + padded(kMaxChunkBytes) <=
              kMaxSealedChunkBytes);

struct FreeContext {
  void operator()(ZSTD_CCtx* context) const { ZSTD_freeCCtx(context); }
  void operator()(ZSTD_DCtx* context) const { ZSTD_freeDCtx(context); }
};

// Valid until this thread's next call.
ByteView pack(ByteView plain) {
  thread_local const std::unique_ptr<ZSTD_CCtx, FreeContext> context(ZSTD_createCCtx());
  PATCHFS_ASSERT(context != nullptr);
  thread_local Bytes packed(kPayloadOffset + ZSTD_compressBound(kMaxChunkBytes), '\0');
  char* const payload = packed.data() + kPayloadOffset;
  std::size_t length = ZSTD_compressCCtx(context.get(), payload, packed.size() - kPayloadOffset,
                                         plain.data(), plain.size(), kZstdLevel);
  Encoding encoding = Encoding::zstd;
  if (ZSTD_isError(length) != 0 || length >= plain.size()) {
    encoding = Encoding::raw;
    length = plain.copy(payload, plain.size());
  }
  packed.replace(0, kPayloadOffset, make_key(encoding, static_cast<Length>(length)));
  std::fill(payload + length, payload + padded(length), '\0');
  return ByteView(packed).substr(0, kPayloadOffset + padded(length));
}

std::optional<Bytes> decompress(ByteView frame) {
  thread_local const std::unique_ptr<ZSTD_DCtx, FreeContext> context(ZSTD_createDCtx());
  PATCHFS_ASSERT(context != nullptr);
  // The codes for a bad frame and an unknown size are huge numbers too.
  const unsigned long long stated = ZSTD_getFrameContentSize(frame.data(), frame.size());
  if (stated > kMaxChunkBytes) return std::nullopt;
  Bytes plain(stated, '\0');
  const std::size_t length =
      ZSTD_decompressDCtx(context.get(), plain.data(), plain.size(), frame.data(), frame.size());
  if (length != stated) return std::nullopt;
  return plain;
}

std::optional<Bytes> unpack(Bytes packed) {
  if (packed.size() < kPayloadOffset) return std::nullopt;
  const auto length = key_part<Length>(packed, sizeof(Encoding));
  if (length > std::min(packed.size() - kPayloadOffset, kMaxChunkBytes)) return std::nullopt;
  switch (key_part<Encoding>(packed)) {
    case Encoding::raw: packed.erase(0, kPayloadOffset).resize(length); return packed;
    case Encoding::zstd: return decompress(ByteView(packed).substr(kPayloadOffset, length));
  }
  return std::nullopt;
}

std::optional<Bytes> open_box(const VolumeKey& key, ByteView sealed) {
  return key.open(sealed.substr(kBoxOffset, sealed.size() - kFramingBytes),
                  sealed.substr(sizeof(Length), sizeof(ChunkId)));
}

}  // namespace

Bytes seal_chunk(const VolumeKey& key, const ChunkId& id, ByteView plain) {
  PATCHFS_ASSERT(plain.size() <= kMaxChunkBytes);
  const ByteView packed = pack(plain);
  const std::size_t box_bytes = kSealingOverheadBytes + packed.size();
  Bytes sealed;
  sealed.reserve(kFramingBytes + box_bytes);
  put(sealed, static_cast<Length>(box_bytes));
  put(sealed, id);
  key.seal_onto(sealed, packed, view(id));
  put(sealed, checksum(sealed));
  return sealed;
}

std::size_t sealed_chunk_length(ByteView bytes) {
  const std::size_t length =
      bytes.size() < kFramingBytes ? SIZE_MAX : kFramingBytes + key_part<Length>(bytes);
  return length <= bytes.size() ? length : 0;
}

std::optional<ChunkId> stated_chunk_id(ByteView sealed) {
  if (sealed.size() < kFramingBytes || sealed.size() > kMaxSealedChunkBytes ||
      sealed_chunk_length(sealed) != sealed.size()) {
    return std::nullopt;
  }
  return key_part<ChunkId>(sealed, sizeof(Length));
}

std::optional<ChunkId> intact_chunk_id(ByteView sealed) {
  const std::optional<ChunkId> id = stated_chunk_id(sealed);
  if (!id) return std::nullopt;
  const ByteView checked = sealed.substr(0, sealed.size() - kChecksumBytes);
  return key_part<std::uint64_t>(sealed, checked.size()) == checksum(checked) ? id : std::nullopt;
}

bool is_authentic_chunk(const VolumeKey& key, ByteView sealed) {
  return open_box(key, sealed).has_value();
}

std::optional<Bytes> open_chunk(const VolumeKey& key, ByteView sealed) {
  std::optional<Bytes> packed = open_box(key, sealed);
  if (!packed) return std::nullopt;
  return unpack(*std::move(packed));
}

}  // namespace patchfs
