#include "sim/run.h"

#include <catch2/catch.hpp>

#include "sim/ledger.h"
#include "sim/violation.h"

namespace patchfs::sim {
namespace {

using Catch::StartsWith;

TEST_CASE("a fixed set of seeds holds every guarantee") {
  const auto seed = GENERATE(range<std::uint64_t>(0, 8), UINT64_MAX);
  const Report report = run(seed);
  if (report.failure) FAIL(*report.failure);
  CHECK(report.operations >= kMinOperations);
}

TEST_CASE("a seed replays exactly, frame for frame") {
  const auto seed = GENERATE(range<std::uint64_t>(100, 102));
  const std::uint64_t digest = run(seed).digest;
  CHECK(run(seed + 1000).digest != digest);
  CHECK(run(seed).digest == digest);
}

// Two users who have both seen one file, "old".
struct TwoUsers {
  TwoUsers() {
    by(0, {}, [&](const Ledger::Author& author) { ledger.created(author, "old"); });
  }

  template <class Call>
  void by(std::size_t host, Progress seen, Call call) {
    trace.add("a call");
    call(Ledger::Author{host, seen});
    ledger.flushed(host, ++patches[host]);
  }

  void judge(std::initializer_list<Bytes> files) const {
    Listing listing;
    for (const Bytes& bytes : files) listing[bytes] = {.stat = {.mode = S_IFREG}, .bytes = bytes};
    ledger.check_nothing_lost(listing, patches);
  }

  Timeline timeline;
  Trace trace{timeline, nullptr};
  Ledger ledger{trace};
  Progress patches{};
};

TEST_CASE_METHOD(TwoUsers, "the ledger wants both of two concurrent writes, unblended") {
  by(0, {1, 0}, [&](const auto& author) { ledger.replaced(author, "old", "Old"); });
  by(1, {1, 0}, [&](const auto& author) { ledger.replaced(author, "old", "olD"); });
  CHECK_NOTHROW(judge({"Old", "olD"}));
  CHECK_THROWS_WITH(judge({"olD"}), StartsWith("loss"));
  CHECK_THROWS_WITH(judge({"Old", "olD", "OlD"}), StartsWith("blend"));

  by(1, {2, 1}, [&](const auto& author) { ledger.deleted(author, "Old"); });
  CHECK_NOTHROW(judge({"olD"}));
}

TEST_CASE_METHOD(TwoUsers, "the ledger wants each append once, whole and in its site's order") {
  const Bytes a = ledger.make_record("a");
  const Bytes b = ledger.make_record("b");
  const Bytes x = ledger.make_record("x");
  by(0, {1, 0}, [&](const auto& author) { ledger.appended(author, "old", a); });
  by(0, {2, 0}, [&](const auto& author) { ledger.appended(author, "old" + a, b); });
  by(1, {1, 0}, [&](const auto& author) { ledger.appended(author, "old", x); });
  CHECK_NOTHROW(judge({"old" + a + x + b}));
  CHECK_THROWS_WITH(judge({"old" + a + b}), StartsWith("loss"));
  CHECK_THROWS_WITH(judge({"old" + b + a + x}), StartsWith("blend"));
  CHECK_THROWS_WITH(judge({"old" + a + b + x + x}), StartsWith("blend"));
}

TEST_CASE_METHOD(TwoUsers, "the ledger forgives a crash only what fsync had not acknowledged") {
  by(0, {1, 0}, [&](const auto& author) { ledger.replaced(author, "old", "new"); });
  const bool is_acknowledged = GENERATE(false, true);
  if (is_acknowledged) ledger.acknowledged(0);
  ledger.crashed(0, 1);
  if (is_acknowledged) {
    CHECK_THROWS_WITH(judge({"old"}), StartsWith("loss"));
  } else {
    CHECK_NOTHROW(judge({"old"}));
    CHECK_THROWS_WITH(judge({}), StartsWith("loss"));
  }
}

}  // namespace
}  // namespace patchfs::sim
