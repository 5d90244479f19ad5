// What goes into the stream to one peer.
#pragma once

#include <deque>
#include <map>
#include <set>

#include "sync/tuning.h"
#include "sync/wire.h"

namespace patchfs {

// What a node may tell others about itself: its state as of the last commit.
struct Standing {
  std::map<NodeId, std::uint64_t> shown;  // Of each member's log.
  std::set<NodeId> removed;
  std::uint64_t missing = 0;
  RecordSummary record;
  std::uint64_t promise = 0;
  SignedPromise signed_promise;

  [[nodiscard]] std::uint64_t shown_of(NodeId node) const;
};

// All that a feed draws on.
struct Stock {
  const Rows& rows;
  const Logs& logs;
  const Queue& queue;
  ChunkStore& chunks;
  const Standing& standing;
  const SyncTuning& tuning;
};

// A Chunk, or a Lack.
template <class Message>
Message answer_for(const ChunkId& id, ChunkStore& chunks) {
  Result<Bytes> sealed = chunks.read_sealed(id);
  return sealed ? Message{Chunk{*std::move(sealed)}} : Message{Lack{id}};
}

// Lasts as long as its stream. First come the chunks that the peer has asked for, then the record
// if it is a newcomer, then the logs that it wants, in turns. A batch is passed on once any of it
// is durably shown here: all of it is durable by then, and this node's own patches may need it.
class Feed {
 public:
  Feed(NodeId peer, const Report& first) : peer_(peer), copy_after_(first.copy_after) {}

  void want(const std::vector<ChunkId>& chunks);
  std::optional<Item> next(const Stock& stock, const Report& report);

 private:
  // Chunks to be sent in order, which a depot may first have to give.
  struct Line {
    std::deque<ChunkId> chunks;
    std::size_t summoned = 0;

    std::optional<Item> take(ChunkStore& store);  // Nothing until the first has come.
  };

  Item next_record_part(const Stock& stock);
  void take_batch(const Stock& stock, const Report& report);

  NodeId peer_;
  Line wanted_;
  std::optional<Bytes> copy_after_;
  std::map<NodeId, std::uint64_t> sent_;
  std::size_t turn_ = 0;
  std::optional<PackedBatch> batch_;
  Line batch_chunks_;
};

}  // namespace patchfs
