#include "sync/frontiers.h"

#include <catch2/catch.hpp>

#include "tests/queue/replica.h"

namespace patchfs {
namespace {

struct Promising : TwoReplicas {
  SignedPromise promise_of_lima() {
    at_lima.promise(true);
    return at_lima.latest(lima.logs.self()).wire;
  }

  // Both retire what they can, and tell each other.
  void exchange() {
    while (oslo.queue.retire(at_oslo.settled()) || lima.queue.retire(at_lima.settled())) {
    }
    at_oslo.promise(true);
    REQUIRE(at_lima.accept(at_oslo.latest(oslo.logs.self()).wire));
    REQUIRE(at_oslo.accept(promise_of_lima()));
    at_oslo.advance();
  }

  Frontiers at_oslo{oslo.rows, oslo.logs, oslo.queue, oslo.identity};
  Frontiers at_lima{lima.rows, lima.logs, lima.queue, lima.identity};
};

TEST_CASE_METHOD(Promising, "a promise counts only once its log is shown that far") {
  lima.create("early");
  oslo.time.seconds += 60;
  oslo.create("late");
  lima.take_from(oslo);
  REQUIRE(at_oslo.accept(promise_of_lima()));
  CHECK(at_oslo.settled() == Stamp{});
  REQUIRE(oslo.queue.receive(lima.next_batch_for(oslo)));
  CHECK(at_oslo.settled() == Stamp{});
  oslo.show_all();
  CHECK(at_oslo.settled() == oslo.queue.state().highest);
}

TEST_CASE_METHOD(Promising, "the horizon waits for every member to have settled") {
  const Stamp root = oslo.queue.state().highest;
  exchange();
  CHECK(at_oslo.settled() == root);
  CHECK(at_oslo.horizon() == Stamp{});
  exchange();
  CHECK(at_oslo.horizon() == root);
  CHECK(at_oslo.collectable() == root);
  CHECK_FALSE(at_oslo.has_news(true));
}

TEST_CASE_METHOD(Promising, "a promise that its origin did not sign is refused") {
  SignedPromise forged = promise_of_lima();
  forged.promise = encode(Promise{.serial = 1, .highest = kEndOfTime});
  CHECK_FALSE(at_oslo.accept(forged));
  CHECK(at_oslo.settled() == Stamp{});
}

}  // namespace
}  // namespace patchfs
