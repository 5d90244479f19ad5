// A real database for a test, and rows to fill it with.
#pragma once

#include <catch2/catch.hpp>

#include <map>

#include "store/lmdb_database.h"
#include "tests/store/scratch.h"

namespace patchfs {

using Model = std::map<Bytes, Bytes>;

inline Model rows_in(const Rows& rows, Table table, ByteView from = {}, ByteView until = {}) {
  Model found;
  rows.scan(table, from, until, [&](Row row) { return found.emplace(row.key, row.value).second; });
  return found;
}

inline WriteSet numbered_rows(std::uint32_t count, const std::optional<Bytes>& value) {
  WriteSet rows;
  for (std::uint32_t i = 0; i < count; ++i) rows.set(Table::record, make_key(i), value);
  return rows;
}

struct OnDisk {
  ScratchDirectory scratch;
  std::filesystem::path path = scratch / "data";
  std::unique_ptr<Database> database = create_lmdb(path).value();

  Result<void> reopen() {
    database.reset();
    return open_lmdb(path).map([&](auto opened) { database = std::move(opened); });
  }
  void commit(const WriteSet& rows) const {
    REQUIRE(database->commit({&rows}));
    database->refresh();
  }
  // Opening must fail with `message`, and leave the file as it is.
  void expect_refusal(const std::string& message) {
    database.reset();
    const Bytes before = contents_of(path);
    const Result<void> opened = reopen();
    REQUIRE_FALSE(opened);
    CHECK_THAT(opened.error().what, Catch::Contains(message));
    CHECK((contents_of(path) == before));
  }
};

}  // namespace patchfs
