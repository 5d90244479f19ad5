#include <catch2/catch.hpp>

#include "tests/queue/replica.h"

namespace patchfs {
namespace {

TEST_CASE_METHOD(TwoReplicas, "an audit follows what retires meanwhile, and finds a changed row") {
  const auto chmod_and_retire = [&](Id file, std::uint32_t permissions) {
    oslo.issue(SetAttributes{.inode = file, .permissions = permissions});
    while (oslo.queue.retire(oslo.queue.state().highest)) continue;
  };
  const Id early = oslo.create("early");
  const Id late = oslo.create("late");
  chmod_and_retire(early, 0);

  const bool damaged = GENERATE(false, true);
  if (damaged) oslo.rows.put(Table::record, make_key(late, Kind::xattr, Id{}), "stray");

  const std::shared_ptr<RecordAudit> audit = oslo.queue.begin_audit();
  std::optional<bool> matches;
  for (std::uint32_t turn = 1; !matches; ++turn) {
    matches = oslo.queue.audit(*audit, 1);
    for (const Id file : {early, late}) chmod_and_retire(file, turn);
  }
  CHECK(audit->rows > 4);
  CHECK(matches == !damaged);
}

}  // namespace
}  // namespace patchfs
