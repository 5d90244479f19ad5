// Random calls, faults and crashes, at every stage of a commit, against a table of counts.
#include <catch2/catch.hpp>

#include <array>

#include "chunks/memory_segments.h"
#include "chunks/sealed_chunk.h"
#include "store/memory_database.h"
#include "tests/chunks/rig.h"

namespace patchfs {
namespace {

using Call = MemorySegments::Call;

class Run {
 public:
  // Only a run with `damage` may lose a chunk that is kept.
  Run(std::uint64_t seed, bool damage) : random_(seed), damage_(damage) {
    for (std::size_t i = 0; i < kChunks; ++i) {
      plain_[i] = noise(i, 10 + 7 * i);
      ids_[i] = test_key().chunk_id(plain_[i]);
    }
  }

  void step() {
    const std::size_t i = random_() % kChunks;
    const std::uint64_t choice = random_() % 200;
    if (choice < 30) {
      add(i);
    } else if (choice < 85) {
      change_counts(i);
    } else if (choice < 110) {
      read(i);
    } else if (choice < 140) {
      compact();
    } else if (choice < 192) {
      advance_commit();
    } else if (choice < 198) {
      add_fault();
    } else if (choice < 199) {
      crash();
    } else if (damage_) {
      add_damage();
    }
    check_holdings();
  }

  // Once the faults end, all that is kept is there, and the rest gives back every byte and row.
  void finish() {
    segments_.clear_faults();
    segments_.set_capacity(kRoomyBytes);
    while (stage_ != Stage::idle) advance_commit();
    rig_.commit();
    for (Chunk& chunk : now_) chunk.pins = 0;
    rig_.restart();
    rig_->check({}, 2 * kChunks);
    // A chunk that cannot be read keeps its segment until a peer has sent it again.
    for (std::size_t i = 0; i < kChunks && damage_; ++i) {
      if (rig_->is_missing(ids_[i])) rig_.add(plain_[i]);
    }
    rig_.settle();
    REQUIRE(rig_->usage().dead_bytes * 2 <= rig_->usage().stored_bytes);
    // A crash may shorten a dead tail that was counted, but no byte goes uncounted.
    if (!damage_) REQUIRE(rig_->usage().stored_bytes >= segments_.used_bytes());
    for (std::size_t i = 0; i < kChunks; ++i) {
      if (now_[i].references == 0) REQUIRE_FALSE(rig_->holds(ids_[i]));
      if (!damage_ && now_[i].references > 0) REQUIRE(rig_.reads(plain_[i]) == now_[i].held);
      for (; now_[i].references > 0; --now_[i].references) rig_->release(ids_[i]);
    }
    rig_.settle();
    if (damage_)
      rig_.restart();  // A start that misses a segment spares the ones that no row names.
    REQUIRE(segments_.list()->empty());
    for (const Table table : {Table::chunks, Table::segments, Table::garbage, Table::missing}) {
      REQUIRE_FALSE(database_.first(table, {}, {}));
    }
  }

 private:
  static constexpr std::size_t kChunks = 32;
  static constexpr std::uint64_t kRoomyBytes = kMiB;
  struct Chunk {
    int references = 0;
    int pins = 0;
    bool held = false;
  };
  using Chunks = std::array<Chunk, kChunks>;
  enum class Stage : std::uint8_t { idle, frozen, written, committed, dropped };

  void add(std::size_t i) {
    if (random_() % 2 == 0) {
      // What decides is whether it reads back now, which damage can change either way.
      const bool fresh = rig_.add(plain_[i]);
      if (!damage_ && fresh == now_[i].held) REQUIRE((fresh && read_faults_-- > 0));
    } else {
      REQUIRE(rig_->add_sealed(seal_chunk(test_key(), ids_[i], plain_[i])) == ids_[i]);
    }
    now_[i].held = true;
    if (now_[i].references == 0 && random_() % 4 != 0) {
      rig_->retain(ids_[i]);
      ++now_[i].references;
    }
  }

  void change_counts(std::size_t i) {
    Chunk& chunk = now_[i];
    const std::uint64_t choice = random_() % 20;
    if (choice < 2) {
      rig_->retain(ids_[i]);
      ++chunk.references;
    } else if (choice < 3) {
      rig_->pin(ids_[i]);
      ++chunk.pins;
    } else if (chunk.pins > 0 && choice < 10) {
      rig_->unpin(ids_[i]);
      --chunk.pins;
    } else if (chunk.references > 0) {
      rig_->release(ids_[i]);
      --chunk.references;
    }
  }

  void read(std::size_t i) {
    const auto bytes = rig_->read(ids_[i]);
    if (bytes) {
      REQUIRE((**bytes == plain_[i]));
      if (!damage_) REQUIRE(now_[i].held);
      now_[i].held = true;
    } else if (bytes.error().code != std::errc::too_many_files_open) {
      if (!damage_) REQUIRE_FALSE(now_[i].held);
      now_[i].held = false;
    }
  }

  void compact() {
    rig_->compact();
    for (std::size_t i = 0; i < kChunks; ++i) {
      const bool may_go = damage_ || now_[i].references + now_[i].pins == 0;
      if (may_go && !rig_->holds(ids_[i])) now_[i].held = false;
    }
  }

  void advance_commit() {
    switch (stage_) {
      case Stage::idle:
        rig_.freeze();
        frozen_ = now_;
        stage_ = Stage::frozen;
        break;
      case Stage::frozen:
        if (rig_.write()) stage_ = Stage::written;
        if (random_() % 3 == 0) segments_.set_capacity(kRoomyBytes);
        break;
      case Stage::written:
        stage_ = Stage::frozen;
        if (random_() % 8 == 0) break;  // The database refuses, and the commit starts again.
        rig_.commit_rows();
        durable_ = frozen_;
        stage_ = Stage::committed;
        break;
      case Stage::committed:
        rig_.drop();
        stage_ = Stage::dropped;
        break;
      case Stage::dropped:
        rig_.thaw();
        stage_ = Stage::idle;
        break;
    }
  }

  void add_fault() {
    switch (random_() % 5) {
      case 0: segments_.fail_next(Call::append, std::errc::io_error); break;
      case 1: segments_.fail_next(Call::sync, std::errc::io_error); break;
      case 2: segments_.fail_next(Call::remove, std::errc::io_error); break;
      case 3:
        segments_.fail_next(Call::read, std::errc::too_many_files_open);
        ++read_faults_;
        break;
      default: segments_.set_capacity(segments_.used_bytes() + random_() % 500);
    }
  }

  void add_damage() {
    const std::vector<SegmentId> all = segments_.list().value();
    if (all.empty()) return;
    const SegmentId segment = all[random_() % all.size()];
    switch (random_() % 3) {
      case 0: segments_.lose(segment); break;
      case 1: segments_.flip_bit(segment, random_()); break;
      default: segments_.fail_next(Call::read, std::errc::io_error);
    }
  }

  void crash() {
    segments_.crash(random_());
    rig_.restart();
    now_ = durable_;
    for (Chunk& chunk : now_) chunk.pins = 0;
    stage_ = Stage::idle;
  }

  void check_holdings() {
    std::vector<ChunkId> missing;
    bool same = true;
    for (std::size_t i = 0; i < kChunks; ++i) {
      same = same && rig_->holds(ids_[i]) == now_[i].held;
      if (now_[i].references > 0 && !now_[i].held) missing.push_back(ids_[i]);
    }
    std::ranges::sort(missing);
    REQUIRE(same);
    REQUIRE((rig_->missing({}, kChunks) == missing));
    REQUIRE(rig_->usage().missing_chunks == missing.size());
  }

  std::mt19937_64 random_;
  bool damage_;
  int read_faults_ = 0;
  std::array<Bytes, kChunks> plain_;
  std::array<ChunkId, kChunks> ids_{};
  MemoryDatabase database_;
  MemorySegments segments_;
  Rig rig_{database_, segments_, {.segment_bytes = 1500, .cache_bytes = 700}};
  Stage stage_ = Stage::idle;
  Chunks now_;
  Chunks frozen_;
  Chunks durable_;
};

TEST_CASE("a chunk store keeps what it must, and gives back the rest") {
  const int seed = GENERATE(range(0, 200));
  const bool damage = seed % 3 == 0;
  CAPTURE(seed, damage);
  Run run(seed, damage);
  for (int step = 0; step < 1500; ++step) run.step();
  run.finish();
}

}  // namespace
}  // namespace patchfs
