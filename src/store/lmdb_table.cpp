#include "store/lmdb_table.h"

#define XXH_INLINE_ALL  // Several times as fast as the shared library.
#include <xxhash.h>

#include <cstring>

#include "core/result.h"

namespace patchfs::lmdb {
namespace {

Sum sum_of(ByteView bytes) { return static_cast<Sum>(XXH3_64bits(bytes.data(), bytes.size())); }

void expect_whole(bool is_whole) {
  if (!is_whole) throw StoreDamaged("a row fails its checksum");
}

void expect_linked(bool is_linked) {
  if (!is_linked) throw StoreDamaged("a row is missing or out of place");
}

}  // namespace

Row CheckedTable::Entry::checked() const {
  expect_whole(sums.value == sum_of(row.value));
  return row;
}

// It differs by table, so a page of another does not pass.
Sum CheckedTable::sum_of_key(ByteView key) const { return sum_of(key) + static_cast<Sum>(table_); }

// A cursor looks in its current page first, which makes scans and nearby reads cheap.
std::optional<CheckedTable::Entry> CheckedTable::move(MDB_cursor_op how, ByteView target) const {
  MDB_val key = value_of(target);
  MDB_val value{};
  const int rc = mdb_cursor_get(cursor_, &key, &value, how);
  if (rc == MDB_NOTFOUND) return std::nullopt;
  if (rc != MDB_SUCCESS) throw StoreDamaged(mdb_strerror(rc));
  Sums sums;
  expect_whole(value.mv_size >= sizeof sums);
  const Row row{view_of(key), view_of(value).substr(0, value.mv_size - sizeof sums)};
  std::memcpy(&sums, row.value.data() + row.value.size(), sizeof sums);
  expect_whole(sums.key == sum_of_key(row.key));
  return Entry{row, sums};
}

Sum CheckedTable::key_before(const std::optional<Entry>& entry) const {
  return entry ? entry->sums.previous_key : last_key_;
}

// The first row from `target` on.
std::optional<CheckedTable::Entry> CheckedTable::seek(ByteView target) const {
  const std::optional<Entry> found = move(target.empty() ? MDB_FIRST : MDB_SET_RANGE, target);
  if (found && found->row.key == target) return found;
  const auto before = target.empty() ? std::nullopt : move(found ? MDB_PREV : MDB_LAST);
  expect_linked((!before || before->row.key < target) && (!found || target < found->row.key));
  if (key_before(found) != (before ? before->sums.key : kNoKey)) {
    expect_linked(met_gap_ != nullptr);
    *met_gap_ = true;
  }
  return found;
}

std::optional<ByteView> CheckedTable::get(ByteView key) const {
  const std::optional<Entry> found = seek(key);
  if (!found || found->row.key != key) return std::nullopt;
  return found->checked().value;
}

std::optional<Row> CheckedTable::first(ByteView from, ByteView until) const {
  const std::optional<Entry> found = seek(from);
  if (!found || (!until.empty() && found->row.key >= until)) return std::nullopt;
  return found->checked();
}

int CheckedTable::put(Row row, const Sums& sums, unsigned flags) const {
  MDB_val key = value_of(row.key);
  MDB_val space{row.value.size() + sizeof sums, nullptr};
  if (const int rc = mdb_cursor_put(cursor_, &key, &space, flags | MDB_RESERVE)) return rc;
  auto* const bytes = static_cast<char*>(space.mv_data);
  std::memcpy(bytes + row.value.copy(bytes, row.value.size()), &sums, sizeof sums);
  return MDB_SUCCESS;
}

// A run of changes with no untouched row among them. The row after it is linked once, at the end.
class CheckedTable::Splice {
 public:
  Splice(CheckedTable& table, ByteView first_key) : table_(table) {
    note_next(table.seek(first_key));
    previous_key_ = next_link_;
  }

  [[nodiscard]] bool reaches(ByteView key) const { return next_.empty() || key <= next_; }

  // Requires: keys come in order, and this reaches them.
  [[nodiscard]] int put(Row row) {
    const Sums sums{previous_key_, table_.sum_of_key(row.key), sum_of(row.value)};
    previous_key_ = sums.key;
    is_at_next_ = false;
    if (row.key == next_) next_link_ = previous_key_;  // The row after it is linked to it already.
    // Appending fills each page, where an insertion would split it in half.
    return table_.put(row, sums, next_.empty() ? MDB_APPEND : 0);
  }

  [[nodiscard]] int erase(ByteView key) {
    if (key != next_) return MDB_SUCCESS;
    if (!is_at_next_) std::ignore = visit_next();
    if (const int rc = mdb_cursor_del(table_.cursor_, 0)) return rc;
    note_next(table_.move(MDB_SET_RANGE, key));
    is_at_next_ = true;
    expect_linked(next_link_ == table_.sum_of_key(key));
    return MDB_SUCCESS;
  }

  [[nodiscard]] int finish() {
    if (next_.empty()) table_.last_key_ = previous_key_;
    if (next_.empty() || next_link_ == previous_key_) return MDB_SUCCESS;
    auto [row, sums] = visit_next();
    sums.previous_key = previous_key_;
    return table_.put({next_, Bytes(row.value)}, sums, 0);
  }

 private:
  void note_next(const std::optional<Entry>& entry) {
    next_ = entry ? entry->row.key : ByteView();
    next_link_ = table_.key_before(entry);
  }

  [[nodiscard]] Entry visit_next() const {
    const std::optional<Entry> entry = table_.move(MDB_SET_KEY, next_);
    expect_linked(entry.has_value());
    return *entry;
  }

  CheckedTable& table_;
  Sum previous_key_ = kNoKey;  // Of the last row before the next change.
  Bytes next_;                 // The key of the first row that no change has passed, if any.
  Sum next_link_ = kNoKey;     // What that row, or the table's end, says comes before it.
  // Whether the cursor is known to be on that row, which spares a run of erasures a search each.
  bool is_at_next_ = false;
};

int CheckedTable::write(const WriteSet::Changes& changes) {
  for (auto change = changes.begin(); change != changes.end();) {
    Splice splice(*this, change->first);
    for (; change != changes.end() && splice.reaches(change->first); ++change) {
      const auto& [key, value] = *change;
      if (const int rc = value ? splice.put({key, *value}) : splice.erase(key)) return rc;
    }
    if (const int rc = splice.finish()) return rc;
  }
  return MDB_SUCCESS;
}

}  // namespace patchfs::lmdb
