#include "volume/spelling.h"

#include <catch2/catch.hpp>

#include "tests/queue/replica.h"
#include "volume/types.h"

namespace patchfs {
namespace {

// Two creates of one name make a copy, even in one log.
struct Copies : TwoReplicas {
  [[nodiscard]] Bytes name_of(Id id) const {
    return spelling.name_of(id, load<Link>(oslo.queue.tree(), id));
  }
  [[nodiscard]] std::optional<Id> find(ByteView name) const {
    return spelling.find(oslo.place(name), name);
  }
  Id make_copy(ByteView name) {
    const Id copy = oslo.create(name);
    oslo.create(name);
    return copy;
  }

  Spelling spelling{oslo.queue.tree(), oslo.key, oslo.logs};
};

TEST_CASE_METHOD(Copies, "a copy keeps its extension and is found by its name") {
  const auto [name, expected] = GENERATE(table<std::string, std::string>(
      {{"report.docx", "report.conflict-site-20300317-174641.docx"},
       {"a.tar.gz", "a.tar.conflict-site-20300317-174641.gz"},
       {"Makefile", "Makefile.conflict-site-20300317-174641"},
       {".bashrc", ".bashrc.conflict-site-20300317-174641"},
       {"f.conflict-x", "f.conflict-x.conflict-site-20300317-174641"},
       {"\xff\n.", "\xff\n.conflict-site-20300317-174641."}}));
  const Id copy = make_copy(name);
  CHECK(name_of(copy) == expected);
  CHECK(find(expected) == copy);
}

TEST_CASE_METHOD(Copies, "copies of long names that begin alike stay apart, and stay UTF-8") {
  Bytes stem(GENERATE(0, 1, 2), 'x');
  while (stem.size() < 246) stem += "€";
  const Id one = make_copy(stem + "1.txt");
  const Id two = make_copy(stem + "2.txt");
  for (const Id copy : {one, two}) {
    const Bytes name = name_of(copy);
    CHECK(name.size() <= kMaxNameBytes);
    CHECK_THAT(name, Catch::Contains("€.conflict-") && Catch::EndsWith(".txt"));
    CHECK(find(name) == copy);
  }
}

TEST_CASE_METHOD(Copies, "no two entries read alike") {
  const Id first = oslo.create("f");
  const Id second = oslo.create("f");
  const Bytes usual = name_of(first);
  SECTION("two copies from one second") {
    oslo.create("f");
    CHECK(find(name_of(second)) == second);
  }
  SECTION("a user's file with the name of a copy") {
    const Id own = oslo.create(usual);
    CHECK(find(usual) == own);
  }
  CHECK(name_of(first) != usual);
  CHECK(find(name_of(first)) == first);
}

}  // namespace
}  // namespace patchfs
