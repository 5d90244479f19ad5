#include "queue/queue.h"

#include <catch2/catch.hpp>
#include <map>

#include "tests/queue/replica.h"

namespace patchfs {
namespace {

std::map<Bytes, Bytes> rows_of(const View& tree) {
  std::map<Bytes, Bytes> rows;
  tree.scan({}, {}, [&](Row row) { return rows.emplace(row.key, row.value).second; });
  return rows;
}

bool has_rows(const Rows& rows, Table table) { return rows.first(table, {}, {}).has_value(); }

TEST_CASE_METHOD(TwoReplicas, "a late patch reapplies only its readers") {
  const bool clashes = GENERATE(false, true);
  lima.create(clashes ? "file 50" : "other");
  oslo.time.seconds += 60;
  for (int i = 0; i < 100; ++i) oslo.create(fmt::format("file {}", i));
  const Batch late = lima.next_batch_for(oslo);
  REQUIRE(oslo.queue.receive(late));

  Repair repair(oslo.rows, oslo.logs, oslo.queue.state().record.settled);
  repair.add(oslo.logs.patch(late.node, 1).stamp, 1);
  int applied = 1;
  while (!repair.run(1)) ++applied;
  CHECK(applied == (clashes ? 2 : 1));
}

TEST_CASE_METHOD(TwoReplicas, "a repair shows all at once, with what was written meanwhile") {
  for (int i = 0; i < 30; ++i) lima.create(fmt::format("file {}", i));
  oslo.time.seconds += 60;
  REQUIRE(oslo.queue.receive(lima.next_batch_for(oslo)));

  int slices = 0;
  for (; oslo.prepare() == Queue::Progress::working; ++slices) {
    CHECK_FALSE(link_at(oslo.queue.tree(), oslo.place("file 29")));
    oslo.create(fmt::format("file {}", slices));
  }
  REQUIRE(slices > 5);
  oslo.queue.show();
  lima.take_from(oslo);
  CHECK(std::cmp_equal(copies_in(oslo.queue.tree(), kRoot).size(), slices));
  CHECK(rows_of(oslo.queue.tree()) == rows_of(lima.queue.tree()));
}

TEST_CASE_METHOD(TwoReplicas, "retiring moves the overlay into the record and changes nothing") {
  for (Replica* replica : {&oslo, &lima}) {
    for (int i = 0; i < 10; ++i) replica->create(fmt::format("file {}", i));
  }
  oslo.take_from(lima);
  lima.take_from(oslo);
  const auto before = rows_of(oslo.queue.tree());
  CHECK_FALSE(has_rows(oslo.rows, Table::record));

  for (Replica* replica : {&oslo, &lima}) {
    while (replica->queue.retire(replica->queue.state().highest)) {
      CHECK(rows_of(replica->queue.tree()) == before);
    }
    for (const Table table : {Table::overlay, Table::listed, Table::readers, Table::queue}) {
      CHECK_FALSE(has_rows(replica->rows, table));
    }
    CHECK(replica->queue.state().bytes == 0);
  }
  CHECK(oslo.queue.state().record == lima.queue.state().record);
}

TEST_CASE_METHOD(TwoReplicas, "a listing does not walk over the names that the queue has removed") {
  struct CountingRows final : Rows {
    explicit CountingRows(const Rows& rows) : below(rows) {}
    [[nodiscard]] std::optional<ByteView> get(Table table, ByteView key) const override {
      return below.get(table, key);
    }
    [[nodiscard]] std::optional<Row> first(Table table, ByteView from,
                                           ByteView until) const override {
      ++seeks;
      return below.first(table, from, until);
    }
    const Rows& below;
    mutable int seeks = 0;
  } counting(oslo.rows);

  for (int i = 0; i < 100; ++i) {
    const Id file = oslo.create(fmt::format("lock {}", i));
    oslo.issue(Unlink{file, oslo.queue.state().highest, Saw{file}, true});
  }
  CHECK(is_empty_directory(OverlaidTree(counting, oslo.queue.state().record.settled), kRoot));
  CHECK(counting.seeks < 10);
}

TEST_CASE_METHOD(TwoReplicas, "a patch waits for what its author had seen") {
  Replica pune(3);
  pune.meet(oslo);
  pune.meet(lima);
  lima.create("marker");
  pune.take_from(lima);
  CHECK_FALSE(link_at(pune.queue.tree(), pune.place("marker")));
  pune.take_from(oslo);
  CHECK(link_at(pune.queue.tree(), pune.place("marker")));
}

TEST_CASE_METHOD(TwoReplicas, "a batch is refused whole unless it is its origin's next") {
  oslo.create("one");
  oslo.create("two");
  Batch batch = oslo.next_batch_for(lima);
  SECTION("altered") { batch.patches.back().back() ^= 1; }
  SECTION("cut short") { batch.patches.pop_back(); }
  SECTION("out of turn") { ++batch.first; }
  SECTION("from another branch") {
    Replica clone(1);
    clone.create("other");
    clone.queue.save();
    clone.create("more");
    batch = clone.next_batch_for(lima);
  }
  SECTION("against a promise") { lima.queue.retire(oslo.queue.state().highest); }
  CHECK_FALSE(lima.queue.receive(batch));
  CHECK(lima.logs.all().at(batch.node).held == 1);
}

TEST_CASE_METHOD(TwoReplicas,
                 "once a clock that ran ahead is corrected, the later patch wins again") {
  const Time right = oslo.time;
  oslo.time.seconds += std::int64_t{10} * 365 * 86400;
  oslo.create("from the future");
  lima.take_from(oslo);
  oslo.time = right;

  for (const auto& [first, second] : {std::pair(&oslo, &lima), std::pair(&lima, &oslo)}) {
    const std::string name = fmt::format("by {}", second->incarnation);
    first->time.seconds += 10;
    first->create(name);
    second->time.seconds = first->time.seconds + 10;
    const Id later = second->create(name);
    oslo.take_from(lima);
    lima.take_from(oslo);
    CHECK(link_at(oslo.queue.tree(), oslo.place(name)) == later);
  }
}

}  // namespace
}  // namespace patchfs
