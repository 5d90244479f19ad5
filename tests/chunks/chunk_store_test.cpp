#include <catch2/catch.hpp>

#include "chunks/chunker.h"
#include "chunks/disk_segments.h"
#include "chunks/memory_segments.h"
#include "chunks/sealed_chunk.h"
#include "store/lmdb_database.h"
#include "store/memory_database.h"
#include "tests/chunks/rig.h"
#include "tests/store/scratch.h"

namespace patchfs {
namespace {

using Call = MemorySegments::Call;
using Ids = std::vector<ChunkId>;

constexpr std::errc kNotHere = std::errc::resource_unavailable_try_again;
constexpr ChunkTuning kTuning{.segment_bytes = 64 * kKiB, .cache_bytes = 0};

Bytes sealed(std::uint64_t number) { return seal_chunk(test_key(), id_of(number), plain(number)); }

TEST_CASE("a sealed chunk opens, and is hardly larger than its plain bytes") {
  const std::size_t length = GENERATE(0, 1, 4096, kMaxChunkBytes);
  for (const Bytes& bytes : {noise(1, length), Bytes(length, 'x')}) {
    const ChunkId id = test_key().chunk_id(bytes);
    const Bytes chunk = seal_chunk(test_key(), id, bytes);
    REQUIRE(intact_chunk_id(chunk) == id);
    CHECK((open_chunk(test_key(), chunk) == bytes));
    CHECK(chunk.size() <= (bytes.starts_with("xx") ? 0 : length + length / 32) + 128);
  }
}

struct InMemory {
  MemoryDatabase database;
  MemorySegments segments;
  Rig rig{database, segments, kTuning};

  // Commits chunks 0 to `count`, then releases all but every fourth.
  void fill_and_thin(int count) {
    for (int i = 0; i < count; ++i) rig.keep(plain(i));
    rig.commit();
    for (int i = 0; i < count; ++i) {
      if (i % 4 != 0) rig->release(id_of(i));
    }
  }
  bool reads_every_fourth(int from, int until) {
    for (int i = from; i < until; i += 4) {
      if (!rig.reads(plain(i))) return false;
    }
    return true;
  }
  std::size_t segment_count() { return segments.list()->size(); }
};

TEST_CASE_METHOD(InMemory, "a chunk can be read at every stage of its commit, and is stored once") {
  CHECK(rig.add(plain(1)));
  rig->retain(id_of(1));
  CHECK(rig.reads(plain(1)));
  CHECK(rig->usage().unfrozen_bytes >= 1000);
  rig.freeze();
  CHECK(rig->usage().unfrozen_bytes == 0);
  CHECK(rig->usage().frozen_bytes >= 1000);
  CHECK(rig.reads(plain(1)));
  CHECK_FALSE(rig.add(plain(1)));
  rig.finish_commit();
  rig.restart();
  CHECK(rig.reads(plain(1)));
  CHECK_FALSE(rig.add(plain(1)));
  CHECK(rig->usage().stored_bytes < 1200);
}

TEST_CASE_METHOD(InMemory, "a node without the key relays and compacts chunks") {
  MemoryDatabase relay_database;
  MemorySegments relay_segments;
  Rig relay(relay_database, relay_segments, kTuning, nullptr);
  for (int i = 0; i < 10; ++i) REQUIRE(relay->add_sealed(sealed(i)) == id_of(i));
  relay->retain(id_of(7));
  relay.settle();
  CHECK(relay_segments.used_bytes() < 1200);
  CHECK(relay->check({}, 10).chunks == 1);
  REQUIRE(rig->add_sealed(relay->read_sealed(id_of(7)).value()));
  CHECK(rig.reads(plain(7)));
}

TEST_CASE_METHOD(InMemory, "a damaged or forged chunk from a peer is refused") {
  const Bytes good = sealed(1);
  for (std::size_t i = 0; i < good.size(); ++i) {
    Bytes bad = good;
    raw(bad)[i] ^= 1;
    REQUIRE_FALSE(rig->add_sealed(bad));
    REQUIRE_FALSE(rig->add_sealed(good.substr(0, i)));
  }
  CHECK_FALSE(rig->add_sealed(seal_chunk(VolumeKey(Secret{2}), id_of(1), plain(1))));
  CHECK_FALSE(rig->holds(id_of(1)));
}

TEST_CASE_METHOD(InMemory, "a chunk is missing while it is retained and not here") {
  rig->pin(id_of(0));
  Ids wanted{id_of(1), id_of(2), id_of(3)};
  std::ranges::sort(wanted);
  for (const ChunkId& id : wanted) rig->retain(id);
  CHECK(rig->missing({}, 2) == Ids{wanted[0], wanted[1]});
  CHECK(rig->missing(wanted[1], 2) == Ids{wanted[2]});
  CHECK(rig->read(id_of(1)).error().code == kNotHere);
  rig->release(id_of(1));
  REQUIRE(rig->add_sealed(sealed(2)));
  rig.commit();
  rig.restart();
  CHECK(rig->missing({}, 9) == Ids{id_of(3)});
  CHECK(rig->usage().missing_chunks == 1);
}

TEST_CASE_METHOD(InMemory, "only retained and pinned chunks outlive compaction") {
  rig.add(plain(0));
  rig.commit();
  rig.restart();
  rig.add(plain(1));
  rig.add(plain(2));
  rig->pin(id_of(2));
  rig->release(rig.keep(plain(3)));
  rig.commit();
  rig->retain(id_of(3));
  rig.settle();
  CHECK_FALSE(rig->holds(id_of(0)));
  CHECK_FALSE(rig->holds(id_of(1)));
  CHECK(rig.reads(plain(2)));
  CHECK(rig.reads(plain(3)));
  rig->unpin(id_of(2));
  rig.settle();
  CHECK_FALSE(rig->holds(id_of(2)));
}

TEST_CASE_METHOD(InMemory, "tiny commits share a segment until a restart") {
  rig.keep(plain(0));
  for (int i = 1; i < 10; ++i) {
    rig.commit();
    rig->release(id_of(i - 1));
    rig.keep(plain(i));
    rig->compact();
  }
  rig.commit();
  CHECK(segments.list() == std::vector{kFirst});
  rig.restart();
  rig.keep(plain(99));
  rig.commit();
  CHECK(segment_count() == 2);
}

TEST_CASE_METHOD(InMemory, "a failed write is made anew in another segment") {
  rig.keep(plain(0));
  rig.commit();
  rig.keep(plain(1));
  rig.freeze();
  const Call call = GENERATE(Call::append, Call::sync);
  for (int i = 0; i < 3; ++i) {
    segments.fail_next(call, std::errc::io_error);
    REQUIRE_FALSE(rig.write());
  }
  rig.finish_commit();
  CHECK(segment_count() == 2);
  CHECK(rig->usage().dead_bytes > 0);
  CHECK(rig->usage().stored_bytes == segments.used_bytes());
  segments.crash(1);
  rig.restart();
  CHECK((rig.reads(plain(0)) && rig.reads(plain(1))));
}

TEST_CASE_METHOD(InMemory, "what a crash leaves of a commit is removed or counted as dead") {
  rig.keep(plain(0));
  rig.commit();
  for (int i = 1; i < 200; ++i) rig.keep(plain(i));
  rig.freeze();
  REQUIRE(rig.write());
  rig.restart();
  CHECK(segment_count() == 1);
  CHECK(rig->usage().stored_bytes == segments.used_bytes());
  rig.settle();
  CHECK(segments.used_bytes() < 1200);
  CHECK(rig.reads(plain(0)));
}

TEST_CASE_METHOD(InMemory, "compaction gives space back in bounded memory") {
  fill_and_thin(1200);
  const std::uint64_t before = segments.used_bytes();
  while (rig->compact()) {
  }
  CHECK(rig->usage().unfrozen_bytes < kTuning.segment_bytes);
  rig.settle();
  CHECK(segments.used_bytes() < before / 3);
  CHECK(reads_every_fourth(0, 1200));
}

TEST_CASE_METHOD(InMemory, "a full disk drops dead segments and keeps the rest") {
  fill_and_thin(200);
  segments.set_capacity(segments.used_bytes());
  rig.settle();
  CHECK(segments.space().free_bytes == 0);
  for (int i = 0; i < 100; i += 4) rig->release(id_of(i));
  rig.settle();
  CHECK(segments.used_bytes() < 30 * kKiB);
  CHECK(reads_every_fourth(100, 200));
}

TEST_CASE_METHOD(InMemory, "a disk that fills under compaction does not fail the commit") {
  fill_and_thin(200);
  rig.commit();
  rig.restart();
  while (rig->compact()) {
  }
  REQUIRE(rig->usage().unfrozen_bytes > 0);
  segments.set_capacity(segments.used_bytes() + 2000);
  rig.keep(plain(999));
  rig.freeze();
  REQUIRE(rig.write());
  rig.finish_commit();
  CHECK(reads_every_fourth(0, 200));
  CHECK(rig.reads(plain(999)));
}

TEST_CASE_METHOD(InMemory, "compaction stops asking for commits from a disk that takes no moves") {
  fill_and_thin(40);
  int commits = 0;
  for (int call = 0; call < 1000; ++call) {
    rig->compact();
    if (rig->usage().unfrozen_bytes == 0) continue;
    segments.fail_next(Call::append, std::errc::io_error);
    rig.commit();
    ++commits;
  }
  CHECK(commits > 3);
  CHECK(commits < 15);
  CHECK(reads_every_fourth(0, 40));
}

TEST_CASE_METHOD(InMemory, "a damaged chunk does not take its neighbours with it") {
  fill_and_thin(40);
  segments.flip_bit(kFirst, 8 * 21);  // In the length of the first chunk.
  rig.settle();
  CHECK_FALSE(segments.size(kFirst));
  CHECK_FALSE(rig->holds(id_of(0)));
  CHECK(rig->missing({}, 9) == Ids{id_of(0)});
  CHECK(reads_every_fourth(4, 40));
}

TEST_CASE_METHOD(InMemory, "a check finds damage, and a peer's copy repairs it") {
  for (int i = 0; i < 25; ++i) rig.keep(plain(i));
  rig.commit();
  segments.flip_bit(kFirst, 8 * 500);
  ChunkStore::Checked total;
  do {
    const ChunkStore::Checked part = rig->check(total.last, 10);
    total = {part.last, total.chunks + part.chunks, 0, total.damaged + part.damaged};
  } while (total.last);
  CHECK(total.chunks == 25);
  CHECK(total.damaged == 1);
  CHECK(rig->missing({}, 9) == Ids{id_of(0)});
  REQUIRE(rig->add_sealed(sealed(0)));
  rig.commit();
  CHECK(rig.reads(plain(0)));
  CHECK(rig->usage().missing_chunks == 0);
}

TEST_CASE_METHOD(InMemory, "a passing read error loses nothing") {
  fill_and_thin(40);
  segments.fail_next(Call::read, std::errc::not_enough_memory);
  CHECK(rig->read(id_of(0)).error().code == std::errc::not_enough_memory);
  segments.fail_next(Call::read, std::errc::too_many_files_open);
  CHECK(rig->check({}, 99).skipped == 1);
  segments.fail_next(Call::read, std::errc::too_many_files_open);
  rig.settle();
  CHECK(rig->usage().missing_chunks == 0);
  CHECK(reads_every_fourth(0, 40));
}

TEST_CASE_METHOD(InMemory, "a chunk on a bad sector is missing, but kept until there is a copy") {
  fill_and_thin(40);
  segments.fail_next(Call::read, std::errc::io_error);
  rig.settle();
  rig.restart();
  CHECK(rig->missing({}, 9) == Ids{id_of(0)});
  REQUIRE(segments.size(kFirst));
  SECTION("the disk recovers") { CHECK(rig.reads(plain(0))); }
  SECTION("a peer has it") { CHECK(rig->add_sealed(sealed(0))); }
  rig.settle();
  CHECK(rig->usage().missing_chunks == 0);
  CHECK_FALSE(segments.size(kFirst));
  CHECK(reads_every_fourth(0, 40));
}

struct OnDisk {
  ScratchDirectory scratch;
  std::filesystem::path directory = scratch / "segments";
  std::filesystem::path first = directory / "0000000000000001";
  std::unique_ptr<Database> database = create_lmdb(scratch / "data").value();
  std::unique_ptr<DiskSegments> segments = DiskSegments::open(directory).value();
  Rig rig{*database, *segments, kTuning};
};

TEST_CASE_METHOD(OnDisk, "segments are private, say what they are, and show no plain bytes") {
  rig.keep(plain(0));
  rig.commit();
  CHECK((is_private(directory) && is_private(first)));
  const Bytes bytes = contents_of(first);
  CHECK(bytes.starts_with(make_key(ByteView("PatchSeg"), kStoreFormat, kFirst)));
  CHECK(intact_chunk_id(bytes.substr(20)) == id_of(0));
  CHECK(bytes.find(plain(0).substr(0, 16)) == Bytes::npos);
  CHECK(segments->space().free_bytes > 0);
}

TEST_CASE_METHOD(OnDisk, "many segments need few descriptors, and only ours are removed") {
  std::ofstream(directory / "1") << "not ours";
  const LoweredLimit few(RLIMIT_NOFILE, 24);
  for (int i = 0; i < 40; ++i) rig.keep(noise(i, 60 * kKiB));
  rig.commit();
  rig.restart();
  CHECK(segments->list()->size() == 40);
  for (int i = 0; i < 40; ++i) {
    REQUIRE(rig.reads(noise(i, 60 * kKiB)));
    rig->release(test_key().chunk_id(noise(i, 60 * kKiB)));
  }
  rig.settle();
  CHECK(segments->list()->empty());
  CHECK(contents_of(directory / "1") == "not ours");
}

TEST_CASE_METHOD(OnDisk, "a want of descriptors loses nothing") {
  rig.keep(plain(0));
  rig.commit();
  const auto read_without_descriptors = [&] {
    const LoweredLimit none(RLIMIT_NOFILE, 0);
    return rig->read(id_of(0));
  };
  CHECK(read_without_descriptors().error().code == std::errc::too_many_files_open);
  CHECK(rig.reads(plain(0)));
}

TEST_CASE_METHOD(OnDisk, "new chunks are safe after the open segment is deleted or cut") {
  rig.keep(plain(0));
  rig.commit();
  REQUIRE(rig.reads(plain(0)));
  SECTION("deleted") { std::filesystem::remove(first); }
  SECTION("cut") { std::filesystem::resize_file(first, 100); }
  rig.keep(plain(1));
  rig.commit();
  CHECK(rig.reads(plain(1)));
  CHECK(rig->read(id_of(0)).error().code == kNotHere);
  CHECK(rig->missing({}, 9) == Ids{id_of(0)});
}

TEST_CASE_METHOD(OnDisk, "a segment that was missed for a while can be put back") {
  rig.keep(plain(0));
  rig.commit();
  const std::filesystem::path aside = first.parent_path().parent_path() / "aside";
  std::filesystem::rename(first, aside);
  rig.restart();
  CHECK_FALSE(rig.reads(plain(0)));
  rig.settle();
  std::filesystem::rename(aside, first);
  rig.restart();
  CHECK(rig.reads(plain(0)));
  CHECK(rig->usage().missing_chunks == 0);
}

TEST_CASE_METHOD(OnDisk, "bytes are not thrown away for a stored copy that is gone") {
  rig.keep(plain(0));
  rig.commit();
  std::filesystem::remove(first);
  rig.restart();
  SECTION("written here") { CHECK(rig.add(plain(0))); }
  SECTION("sent by a peer") { CHECK(rig->add_sealed(sealed(0))); }
  rig.commit();
  rig.restart();
  CHECK(rig.reads(plain(0)));
}

TEST_CASE_METHOD(InMemory, "segments that are newer than the rows are not taken for leftovers") {
  rig.keep(plain(0));
  rig.commit();
  REQUIRE(segments.remove(kFirst));
  REQUIRE(segments.append(SegmentId{2}, "moved here"));
  rig.restart();
  rig.keep(plain(1));
  rig.commit();
  CHECK(segments.read(SegmentId{2}, 0, 10) == "moved here");
  CHECK(rig.reads(plain(1)));
}

TEST_CASE_METHOD(OnDisk, "a write that the disk cuts short fails, and leaves no file") {
  rig.keep(plain(0));
  rig.freeze();
  const auto write_past_limit = [&] {
    const LoweredLimit full(RLIMIT_FSIZE, 500);
    return rig.write();
  };
  CHECK_FALSE(write_past_limit());
  CHECK(segments->list()->empty());
  rig.finish_commit();
  CHECK(rig.reads(plain(0)));
}

}  // namespace
}  // namespace patchfs
