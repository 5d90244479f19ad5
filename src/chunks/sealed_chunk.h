// A chunk as it lies in a segment and crosses the wire. Numbers are big-endian.
//
//   length of the box (4) | id (16) | box | checksum of all before it (8)
//
// The box is sealed with the volume's key, with the id as its context. Inside it:
//
//   encoding (1: raw or zstd) | length of the payload (4) | payload | zeros
#pragma once

#include <optional>

#include "chunks/chunker.h"
#include "core/ids.h"
#include "crypto/volume_key.h"

namespace patchfs {

constexpr std::size_t kMaxSealedChunkBytes = kMaxChunkBytes + kMaxChunkBytes / 16;

Bytes seal_chunk(const VolumeKey& key, const ChunkId& id, ByteView plain);

// Of the chunk that `bytes` start with, as it says itself. Zero if they end before it does.
std::size_t sealed_chunk_length(ByteView bytes);

// The chunk's id, if its length is right. Takes any bytes, and needs no key.
std::optional<ChunkId> stated_chunk_id(ByteView sealed);
// The same, if its checksum is right too.
std::optional<ChunkId> intact_chunk_id(ByteView sealed);

// These two require that it states an id. The first says whether a key holder sealed it under that.
bool is_authentic_chunk(const VolumeKey& key, ByteView sealed);
std::optional<Bytes> open_chunk(const VolumeKey& key, ByteView sealed);

}  // namespace patchfs
