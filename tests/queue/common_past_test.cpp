#include "queue/common_past.h"

#include "tests/queue/replica.h"

namespace patchfs {
namespace {

TEST_CASE_METHOD(TwoReplicas, "a branch in the middle of an incarnation is doubted") {
  // With oslo's key and incarnation, as if its memory had been copied.
  Replica copy{1};
  copy.meet(lima);
  --oslo.time.seconds;
  copy.time = oslo.time;
  copy.issue(Create{.mode = S_IFDIR});

  for (const ByteView name : {"a", "b"}) oslo.create(name);
  lima.take_from(oslo);
  const int patches = GENERATE(0, 1, 2, 3);
  copy.time.seconds += 60;
  for (int count = 0; count < patches; ++count) copy.create(std::to_string(count));

  const CommonPast::Side copied{copy.logs, copy.queue.tree()};
  const CommonPast::Side other{lima.logs, lima.queue.tree()};
  CommonPast past(copied, other);
  CHECK(past.doubt(copied, std::nullopt, other) == (patches > 0));
  CHECK(past.includes(copy.logs.own().floor) == (patches == 0));
}

}  // namespace
}  // namespace patchfs
