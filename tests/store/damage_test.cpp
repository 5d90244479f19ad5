#include <catch2/catch.hpp>

#include "tests/store/on_disk.h"

namespace patchfs {
namespace {

TEST_CASE_METHOD(OnDisk, "a file that is cut short is refused") {
  commit(numbered_rows(5000, Bytes(100, 'x')));
  database.reset();
  const std::uintmax_t size = std::filesystem::file_size(path);
  for (const std::uintmax_t cut : {size - 1, size - 4096, size / 2, 8192UL, 100UL, 0UL}) {
    CAPTURE(cut);
    std::filesystem::resize_file(path, cut);
    expect_refusal("is damaged");
  }
}

TEST_CASE_METHOD(OnDisk, "a file that is overwritten is refused") {
  commit(numbered_rows(5000, Bytes(100, 'x')));
  database.reset();
  const std::size_t from = GENERATE(0, 8192);
  const char filler = GENERATE('\0', '\x55', '\xff');
  Bytes bytes = contents_of(path);
  bytes.replace(from, Bytes::npos, bytes.size() - from, filler);
  std::ofstream(path) << bytes;
  expect_refusal("is damaged");
}

TEST_CASE_METHOD(OnDisk, "a flipped bit neither changes a row nor hides it") {
  WriteSet rows;
  for (const char* key : {"key 2", "key 4", "key 6"}) {
    rows.set(Table::record, key, Bytes("value of ") + key[4]);
  }
  commit(rows);
  database.reset();
  const ByteView text = GENERATE("key 4", "value of 4");
  Bytes bytes = contents_of(path);
  raw(bytes)[bytes.find(text) + text.size() - 1] ^= GENERATE(as<std::uint8_t>{}, 1, 2, 4, 64);
  std::ofstream(path) << bytes;
  REQUIRE(reopen());
  CHECK_THROWS_AS(database->get(Table::record, "key 4"), StoreDamaged);
  CHECK_THROWS_AS(database->first(Table::record, "key 3", "key 5"), StoreDamaged);
}

// Two tables with the same keys, on many pages. LMDB's page has a header of 16 bytes, and then a
// slot of 2 for each row, which says where the row lies.
struct Pages : OnDisk {
  static constexpr std::uint32_t kRows = 1000;
  static constexpr std::size_t kEndOfSlotsAt = 12;
  static constexpr std::size_t kSlotsAt = 16;

  const std::size_t page_bytes = sysconf(_SC_PAGESIZE);
  Model written;
  Bytes file;

  Pages() {
    WriteSet rows;
    for (std::uint32_t number = 0; number < kRows; ++number) {
      rows.set(Table::overlay, key_of(number), value_of("overlay", number));
      rows.set(Table::record, key_of(number), written[key_of(number)] = value_of("record", number));
    }
    commit(rows);
    file = contents_of(path);
  }

  static Bytes key_of(std::uint32_t number) { return fmt::format("key {:04}", number); }
  static Bytes value_of(ByteView table, std::uint32_t number) {
    return fmt::format("{:>7} {:04}{:100}", table, number, "");
  }

  [[nodiscard]] std::size_t page_of(std::uint32_t number, ByteView table = "record") const {
    return file.find(value_of(table, number)) / page_bytes * page_bytes;
  }
  void hide_last_row(std::size_t page) { raw(file)[page + kEndOfSlotsAt] -= 2; }
  void copy(std::size_t from, std::size_t to, std::size_t length) {
    file.replace(to, length, file.substr(from, length));
  }
  void save() {
    database.reset();
    std::ofstream(path) << file;
    REQUIRE(reopen());
  }

  // Each row must read as it was written, or not at all.
  void expect_notice() const {
    CHECK_THROWS_AS(rows_in(*database, Table::record), StoreDamaged);
    std::size_t refused = 0;
    for (const auto& [key, value] : written) {
      std::optional<ByteView> found;
      try {
        found = database->get(Table::record, key);
      } catch (const StoreDamaged&) {
        ++refused;
        continue;
      }
      REQUIRE(found == value);
    }
    CHECK(refused > 0);
    CHECK(refused < kRows / 10);
  }
};

TEST_CASE_METHOD(Pages, "a row that a damaged page hides is not taken for absent") {
  const std::uint32_t row = GENERATE(0U, kRows / 2, kRows - 1);
  const std::size_t page = page_of(row);
  SECTION("the page has a slot fewer") { hide_last_row(page); }
  SECTION("a slot names the row before") { copy(page + kSlotsAt, page + kSlotsAt + 2, 2); }
  SECTION("a slot names the row after") { copy(page + kSlotsAt + 2, page + kSlotsAt, 2); }
  SECTION("another page of the table is in its place") {
    copy(page_of(kRows / 4), page, page_bytes);
  }
  SECTION("a page of another table is in its place") {
    copy(page_of(row, "overlay"), page, page_bytes);
  }
  save();
  expect_notice();
}

TEST_CASE_METHOD(Pages, "no write covers up a hidden row") {
  const std::size_t page = page_of(GENERATE(kRows / 2, kRows - 1));
  std::uint32_t hidden = kRows - 1;
  while (page_of(hidden) != page) --hidden;
  hide_last_row(page);
  save();

  WriteSet rows;
  SECTION("a row before it") { rows.set(Table::record, key_of(hidden - 1) + "+", "new"); }
  SECTION("a row after it") { rows.set(Table::record, key_of(hidden) + "+", "new"); }
  SECTION("erasing the row before it") {
    rows.set(Table::record, key_of(hidden - 1), std::nullopt);
  }
  CHECK_THROWS_AS(database->commit({&rows}), StoreDamaged);
  database->refresh();
  expect_notice();
}

}  // namespace
}  // namespace patchfs
