// The rows of one table, with the checksums that LMDB lacks. Private to this folder.
//
// A damaged page can hide whole rows, which would read as holes or deleted files. So the rows form
// a chain: each holds the checksum of the key before it, and the last key's is kept apart. A key is
// absent only if two links of that chain enclose it.
#pragma once

#include "store/buffer.h"
#include "store/lmdb_handles.h"

namespace patchfs::lmdb {

using Sum = std::uint32_t;
constexpr Sum kNoKey = 0;

// Borrows its cursor. Each call throws StoreDamaged if it meets damage.
class CheckedTable {
 public:
  // With `met_gap`, a read notes a break in the chain there, and goes on.
  CheckedTable(const Cursor& cursor, Table table, Sum last_key, bool* met_gap = nullptr)
      : cursor_(cursor.get()), table_(table), last_key_(last_key), met_gap_(met_gap) {}

  [[nodiscard]] std::optional<ByteView> get(ByteView key) const;
  [[nodiscard]] std::optional<Row> first(ByteView from, ByteView until) const;

  // Returns LMDB's code.
  [[nodiscard]] int write(const WriteSet::Changes& changes);
  // To be kept in the same transaction.
  [[nodiscard]] Sum last_key() const { return last_key_; }

 private:
  // Each value ends with these. The key has its own, so that it can be checked without reading a
  // long value.
  struct Sums {
    Sum previous_key = kNoKey;
    Sum key = 0;
    Sum value = 0;
  };
  // A row whose key is checked.
  struct Entry {
    Row row;
    Sums sums;

    [[nodiscard]] Row checked() const;
  };
  class Splice;

  [[nodiscard]] Sum sum_of_key(ByteView key) const;
  [[nodiscard]] std::optional<Entry> move(MDB_cursor_op how, ByteView target = {}) const;
  [[nodiscard]] std::optional<Entry> seek(ByteView target) const;
  [[nodiscard]] Sum key_before(const std::optional<Entry>& entry) const;
  [[nodiscard]] int put(Row row, const Sums& sums, unsigned flags) const;

  MDB_cursor* cursor_;
  Table table_;
  Sum last_key_;
  bool* met_gap_;
};

}  // namespace patchfs::lmdb
