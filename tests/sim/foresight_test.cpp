#include "tests/chunks/rig.h"
#include "tests/sim/sites.h"

namespace patchfs::sim {
namespace {

using namespace std::chrono_literals;

struct Server {
  void cool() {
    cluster.settle();
    oslo.crash(Crash::kill);
    oslo.restart();
    cluster.run_for(1s);
  }
  // With time for a step after each read.
  Bytes read_slowly(Path path) {
    const FileId file = oslo.kernel().open(path).value();
    Bytes all;
    for (std::size_t asked = 0; all.size() == asked; asked += 128 * kKiB) {
      all += oslo.kernel().read(file, asked, 128 * kKiB).value();
      cluster.run_for(1ms);
    }
    oslo.kernel().close(file);
    return all;
  }
  std::uint64_t unprepared_reads() { return oslo.node().chunks().unprepared_reads(); }

  Cluster cluster{1};
  Host& oslo = cluster.add("oslo");
};

TEST_CASE_METHOD(Server, "a long file is opened ahead of its reader") {
  const Bytes bytes = noise(1, 8 * kMiB);
  REQUIRE(oslo.kernel().write_file("f", bytes));
  cool();
  CHECK((read_slowly("f") == bytes));
  CHECK(unprepared_reads() > 0);
  CHECK(unprepared_reads() < 8);
}

TEST_CASE_METHOD(Server, "small files are opened ahead of a walk") {
  constexpr int kFiles = 200;
  REQUIRE(oslo.kernel().make_directory("d"));
  for (int i = 0; i < kFiles; ++i)
    REQUIRE(oslo.kernel().write_file(fmt::format("d/{}", i), noise(i, 4 * kKiB)));
  cool();
  for (int i = 0; i < kFiles; ++i)
    REQUIRE(read_slowly(fmt::format("d/{}", i)) == noise(i, 4 * kKiB));
  CHECK(unprepared_reads() > 0);
  CHECK(unprepared_reads() < kFiles / 4);
}

}  // namespace
}  // namespace patchfs::sim
