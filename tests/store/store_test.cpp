#include "store/store.h"

#include <catch2/catch.hpp>

#include <random>
#include <thread>

#include "store/memory_database.h"
#include "tests/store/on_disk.h"

namespace patchfs {
namespace {

using Catch::Contains;

// Runs random writes, reads and commits, and returns what the table must then hold.
Model exercise(Database& database, std::uint64_t seed) {
  std::mt19937_64 random(seed);
  const auto random_key = [&] {
    Bytes key;
    for (std::size_t n = 1 + random() % 4; n > 0; --n) key += ByteView("\0ab\xff", 4)[random() % 4];
    if (random() % 8 == 0) key.resize(kMaxKeyBytes, '\xff');
    return key;
  };
  Store store(database);
  Buffer& rows = store.rows();
  Model model;
  const WriteSet* frozen = nullptr;
  bool committed = false;
  const auto advance_commit = [&] {
    if (frozen == nullptr) {
      frozen = &store.freeze();
    } else if (!std::exchange(committed, !committed)) {
      REQUIRE(database.commit({frozen}));
    } else {
      store.thaw();
      frozen = nullptr;
    }
  };
  for (int step = 0; step < 4000; ++step) {
    const Bytes key = random_key();
    const std::uint64_t choice = random() % 200;
    if (choice < 90) {
      model[key] = Bytes(random() % 8 == 0 ? 5000 : random() % 100, static_cast<char>(step));
      rows.put(Table::record, key, model[key]);
    } else if (choice < 125) {
      model.erase(key);
      rows.erase(Table::record, key);
    } else if (choice < 126) {
      const Bytes from = random() % 2 == 0 ? key : Bytes();
      model.erase(model.lower_bound(from), model.end());
      rows.scan(Table::record, from, {}, [&](Row row) {
        rows.erase(Table::record, Bytes(row.key));
        return true;
      });
    } else if (choice < 132) {
      advance_commit();
    } else if (choice < 170) {
      const auto row = model.find(key);
      REQUIRE(rows.get(Table::record, key) ==
              (row == model.end() ? std::nullopt : std::optional<ByteView>(row->second)));
      REQUIRE_FALSE(rows.get(Table::overlay, key));
    } else {
      const Bytes until = random() % 4 == 0 ? Bytes() : random_key();
      Model expected(model.lower_bound(key), model.end());
      if (!until.empty()) expected.erase(expected.lower_bound(until), expected.end());
      REQUIRE((rows_in(rows, Table::record, key, until) == expected));
    }
  }
  while (frozen != nullptr || rows.writes().memory_bytes > 0) advance_commit();
  return model;
}

TEST_CASE("a store in memory shows what a sorted map does") {
  const int seed = GENERATE(range(0, 10));
  CAPTURE(seed);
  MemoryDatabase database;
  const Model model = exercise(database, seed);
  CHECK((rows_in(database, Table::record) == model));
}

TEST_CASE("a store on LMDB shows what a sorted map does, after a restart too") {
  const int seed = GENERATE(range(0, 10));
  CAPTURE(seed);
  OnDisk disk;
  const Model model = exercise(*disk.database, seed);
  REQUIRE(disk.reopen());
  CHECK((rows_in(*disk.database, Table::record) == model));
}

TEST_CASE("a scan steps over each erased row once") {
  struct Counting final : Rows {
    mutable std::size_t seeks = 0;
    std::optional<ByteView> get(Table, ByteView) const override { return std::nullopt; }
    std::optional<Row> first(Table, ByteView, ByteView) const override {
      ++seeks;
      return std::nullopt;
    }
  };
  constexpr std::uint32_t kRows = 1000;
  const Counting bottom;
  Buffer erased(bottom);
  Buffer top(erased);
  erased.absorb(numbered_rows(2 * kRows, std::nullopt));
  for (std::uint32_t i = 0; i < kRows; ++i) top.put(Table::record, make_key(2 * i), "x");
  CHECK(rows_in(top, Table::record).size() == kRows);
  CHECK(bottom.seeks <= 3 * kRows);
}

TEST_CASE("absorbed writes replace earlier ones, and memory follows the values") {
  const MemoryDatabase database;
  Buffer buffer(database);
  buffer.absorb(numbered_rows(3, Bytes(1000, 'x')));
  const std::size_t before = buffer.writes().memory_bytes;
  buffer.absorb(numbered_rows(2, std::nullopt));
  CHECK(rows_in(buffer, Table::record) == Model{{make_key(2U), Bytes(1000, 'x')}});
  CHECK(buffer.take().memory_bytes == before - 2000);
  CHECK(buffer.writes().memory_bytes == 0);
  CHECK(rows_in(buffer, Table::record).empty());
}

TEST_CASE_METHOD(OnDisk, "a reader keeps its snapshot while another thread commits") {
  commit(numbered_rows(2000, "old"));
  const Model old = rows_in(*database, Table::record);
  const WriteSet first = numbered_rows(2000, "new");
  const WriteSet second = numbered_rows(1999, std::nullopt);
  Result<void> result;
  std::thread committer([&] { result = database->commit({&first, &second}); });
  CHECK((rows_in(*database, Table::record) == old));
  committer.join();
  REQUIRE(result);
  CHECK((rows_in(*database, Table::record) == old));
  database->refresh();
  CHECK(rows_in(*database, Table::record) == Model{{make_key(1999U), "new"}});
}

TEST_CASE_METHOD(OnDisk, "a commit that the disk refuses changes nothing, and can be retried") {
  commit(numbered_rows(10, "old"));
  const WriteSet large = numbered_rows(2000, Bytes(1000, 'x'));
  {
    const LoweredLimit full(RLIMIT_FSIZE, kMiB);
    const Result<void> result = database->commit({&large});
    REQUIRE_FALSE(result);
    CHECK_THAT(result.error().what, Contains("cannot write " + path.string()));
  }
  database->refresh();
  CHECK(rows_in(*database, Table::record).size() == 10);
  commit(large);
  REQUIRE(reopen());
  CHECK(rows_in(*database, Table::record).size() == 2000);
}

TEST_CASE_METHOD(OnDisk, "a database is private, never overwritten, and never made by opening") {
  CHECK(is_private(path));
  commit(numbered_rows(1, "kept"));
  database.reset();
  CHECK(create_lmdb(path).error().code == std::errc::file_exists);
  REQUIRE(reopen());
  CHECK(database->get(Table::record, make_key(0U)) == "kept");
  CHECK(open_lmdb(scratch / "none").error().code == std::errc::no_such_file_or_directory);
  CHECK_FALSE(std::filesystem::exists(scratch / "none"));
}

TEST_CASE_METHOD(OnDisk, "an unknown format is refused") {
  WriteSet rows;
  rows.set(Table::meta, Bytes(kFormatKey), make_key(std::uint32_t{77}));
  commit(rows);
  expect_refusal("has format version 77");
}

TEST_CASE_METHOD(OnDisk, "a whole file that lacks its last, free pages opens") {
  for (int i = 0; i < 5; ++i) commit(numbered_rows(1, "x"));  // Gives LMDB pages to reuse.
  const WriteSet made = numbered_rows(1, Bytes(kMiB, 'x'));
  const WriteSet erased = numbered_rows(1, std::nullopt);
  REQUIRE(database->commit({&made, &erased}));
  REQUIRE(std::filesystem::file_size(path) < kMiB);
  CHECK(reopen());
}

}  // namespace
}  // namespace patchfs
