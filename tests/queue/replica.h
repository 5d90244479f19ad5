// A queue and all that it stands on, in memory, with batches carried by hand.
#pragma once

#include <catch2/catch.hpp>

#include "chunks/memory_segments.h"
#include "queue/queue.h"
#include "store/memory_database.h"
#include "tree/state.h"

namespace patchfs {

struct Replica final : Clock {
  explicit Replica(std::uint8_t number) : identity(seed_of(number)), incarnation(number) {
    logs.set({.member = member()});
  }

  static Secret seed_of(std::uint8_t number) {
    init_crypto();
    return {number};
  }

  [[nodiscard]] Instant now() const override { return elapsed; }
  [[nodiscard]] Time wall() const override { return time; }
  [[nodiscard]] Member member() const {
    return {identity.signing_key(), identity.transport().public_key, "site", "site"};
  }
  void meet(const Replica& other) { logs.set({.member = other.member()}); }

  [[nodiscard]] Place place(ByteView name) const { return {kRoot, key.seal_name(name)}; }
  Id issue(Change change) { return queue.issue(std::move(change), time); }
  Id create(ByteView name) { return issue(Create{place(name), S_IFREG}); }

  Batch next_batch_for(const Replica& other) {
    queue.save();
    const std::uint64_t held = other.logs.all().at(logs.self()).held;
    std::optional<Batch> batch = logs.batch(logs.self(), held + 1);
    REQUIRE(batch);
    return std::move(batch).value_or(Batch{});
  }

  Queue::Progress prepare() {
    return queue.prepare([](const ChunkId& /*chunk*/) { return true; });
  }

  void show_all() {
    for (auto progress = prepare(); progress != Queue::Progress::idle; progress = prepare()) {
      if (progress == Queue::Progress::ready) queue.show();
    }
  }

  void take_from(Replica& other) {
    REQUIRE(queue.receive(other.next_batch_for(*this)));
    show_all();
  }

  Identity identity;
  std::uint64_t incarnation;
  VolumeKey key{Secret{}};
  Instant elapsed;
  Time time{1'900'000'000};
  QueueTuning tuning{.slice_patches = 4};
  MemoryDatabase database;
  MemorySegments segments;
  Buffer rows{database};
  ChunkStore chunks{rows, segments, &key, {}};
  Logs logs{rows, chunks, identity, tuning};
  Queue queue{rows, logs, chunks, {*this, incarnation}, tuning};
};

struct TwoReplicas {
  TwoReplicas() {
    oslo.meet(lima);
    lima.meet(oslo);
    oslo.issue(Create{.mode = S_IFDIR});
    lima.take_from(oslo);
    ++oslo.time.seconds;
    ++lima.time.seconds;
  }

  Replica oslo{1};
  Replica lima{2};
};

}  // namespace patchfs
