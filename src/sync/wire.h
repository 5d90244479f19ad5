// What nodes say to each other. schema/wire.proto explains the fields.
#pragma once

#include <variant>
#include <vector>

#include "queue/queue.h"
#include "sync/knock.h"

namespace patchfs {

// Raised with any change to a message, or to what `apply` does with a patch.
constexpr std::uint8_t kWireFormat = 4;

// A peer that sends more is refused. The record has no limit on a row, but only a sponsor sends it.
constexpr std::size_t kMaxItemBytes = 4 * kMiB;
constexpr std::size_t kMaxRecordPartBytes = 1024 * kMiB;
constexpr std::size_t kMaxWantedChunks = 4096;
constexpr std::size_t kMaxUrgentChunks = 64;
// With those that were removed. A report on all their logs fits in a frame.
constexpr std::size_t kMaxMembers = 10'000;

struct LogReport {
  NodeId node{};
  std::uint64_t held = 0;
  std::uint64_t shown = 0;
  std::uint64_t promise = 0;
  bool wanted = false;
  std::optional<std::uint64_t> chain;
  std::uint32_t hops = 0;
  bool imports = false;
  std::uint64_t lacks = 0;
  std::optional<std::uint64_t> safe;
  std::uint64_t kept = 0;
  PATCHFS_FIELDS(LogReport, node, held, shown, promise, wanted, chain, hops, imports, lacks, safe,
                 kept);
};

struct SignedPromise {
  NodeId node{};
  Bytes promise;
  Signature signature{};
  PATCHFS_FIELDS(SignedPromise, node, promise, signature);
};

enum class Restored : std::uint32_t { neither, sender, receiver };

struct Report {
  std::uint64_t stream = 0;
  std::uint64_t received = 0;
  std::uint64_t credit = 0;
  std::vector<LogReport> logs;  // In order of node.
  std::uint64_t hears = 0;
  bool full = false;
  std::uint64_t missing = 0;
  RecordSummary record;
  std::optional<Bytes> copy_after;
  Restored restored{};
  std::optional<NodeId> branched;
  std::uint64_t incarnation = 0;
  std::uint64_t serial = 0;
  bool partial = false;
  bool wants_whole = false;
  std::optional<SignedPromise> yours;
  std::uint64_t rate = 0;
  PATCHFS_FIELDS(Report, stream, received, credit, logs, hears, full, missing, record, copy_after,
                 restored, branched, incarnation, serial, partial, wants_whole, yours, rate);

  [[nodiscard]] LogReport of(NodeId node) const;  // Empty if it does not know that node.
};

struct Piece {
  std::uint64_t stream = 0;
  std::uint64_t run = 0;
  std::uint64_t offset = 0;
  Bytes bytes;
  PATCHFS_FIELDS(Piece, stream, run, offset, bytes);
};

struct Promise {
  std::uint64_t serial = 0;
  std::uint64_t position = 0;
  Stamp highest;
  Stamp settled;
  bool whole = false;
  std::uint64_t incarnation = 0;
  std::uint64_t awaited = 0;
  Marks receipts;
  bool cramped = false;
  PATCHFS_FIELDS(Promise, serial, position, highest, settled, whole, incarnation, awaited, receipts,
                 cramped);
};

struct Want {
  std::vector<ChunkId> chunks;
  std::optional<std::uint64_t> stream;
  PATCHFS_FIELDS(Want, chunks, stream);
};

struct Chunk {
  Bytes sealed;
  PATCHFS_FIELDS(Chunk, sealed);
};

struct Lack {
  ChunkId chunk{};
  PATCHFS_FIELDS(Lack, chunk);
};

struct PackedBatch {
  NodeId node{};
  std::uint64_t first = 0;
  Digest previous{};
  Signature signature{};
  Bytes patches;
  PATCHFS_FIELDS(PackedBatch, node, first, previous, signature, patches);
};

struct Strings {
  std::vector<Bytes> strings;
  PATCHFS_FIELDS(Strings, strings);
};

struct RecordEnd {
  RecordSummary record;
  Stamp highest;
  std::vector<Log> logs;
  PATCHFS_FIELDS(RecordEnd, record, highest, logs);
};

struct RecordPart {
  Bytes after;
  Bytes rows;
  std::optional<RecordEnd> end;
  PATCHFS_FIELDS(RecordPart, after, rows, end);
};

struct Item {
  std::variant<Chunk, Lack, PackedBatch, RecordPart> body;
  PATCHFS_FIELDS(Item, body);
};

struct Refusal {
  std::string reason;
  std::optional<Secret> ticket;
  PATCHFS_FIELDS(Refusal, reason, ticket);
};

struct Envelope {
  std::variant<Report, Piece, SignedPromise, Want, Chunk, Lack, Knock, Welcome, Refusal> body;
  PATCHFS_FIELDS(Envelope, body);
};

Bytes to_frame(const Envelope& envelope);
// Fails with protocol_not_supported for another format, and else with bad_message.
Result<Envelope> from_frame(ByteView frame);

Bytes compress_strings(std::vector<Bytes> strings);
Result<std::vector<Bytes>> expand_strings(ByteView packed, std::size_t limit_bytes);

}  // namespace patchfs
