#include <catch2/catch.hpp>

#include "tests/sim/sites.h"

namespace patchfs::sim {
namespace {

using namespace std::chrono_literals;

constexpr std::uint64_t kRate = 500'000;

struct Limited : ThreeSites {
  void write_noise(Host& host) {
    Bytes bytes(12 * kMiB, '\0');
    random.fill(bytes.data(), bytes.size());
    REQUIRE(host.kernel().write_file(host.name(), bytes));
  }

  // Of oslo with all others, as a share of the limit.
  double share_over(Duration span, std::uint64_t Meter::Count::* direction) {
    const auto bytes = [&] {
      std::uint64_t sum = 0;
      for (const auto& [peer, count] : oslo.inspect().traffic()) sum += count.*direction;
      return sum;
    };
    const std::uint64_t before = bytes();
    cluster.run_for(span);
    return static_cast<double>(bytes() - before) / kRate /
           std::chrono::duration<double>(span).count();
  }

  Random random{1};
};

TEST_CASE_METHOD(Limited, "what a node sends to all sites stays within 5% of its bandwidth") {
  oslo.node().set_limits(kRate, 0);
  write_noise(oslo);
  CHECK(share_over(10s, &Meter::Count::out_bytes) == Approx(1).margin(0.05));
  for (const auto& [peer, count] : oslo.inspect().traffic()) CHECK(count.out_bytes > 4 * kRate);
}

TEST_CASE_METHOD(Limited, "so does what it takes from them") {
  oslo.node().set_limits(kRate, 0);
  cluster.run_for(1s);
  write_noise(lima);
  if (GENERATE(false, true)) write_noise(pune);
  CHECK(share_over(10s, &Meter::Count::in_bytes) == Approx(1).margin(0.05));
}

TEST_CASE_METHOD(Limited, "what comes all at once passes no limit on stored bytes") {
  oslo.node().set_limits(0, 2 * kMiB);
  cluster.network().route(lima, oslo).holds_bulk = true;
  cluster.network().route(lima, oslo).jitter = {};
  write_noise(lima);
  cluster.run_for(1s);
  cluster.network().release(lima, oslo);
  cluster.run_for(3s);
  CHECK(oslo.inspect().status().chunks.stored_bytes == Approx(2 * kMiB).margin(300 * kKiB));
}

TEST_CASE_METHOD(Limited, "what found no room is asked for again as soon as there is some") {
  cluster.partition({{&oslo, &lima}});
  oslo.node().set_limits(0, 1);
  write_noise(lima);
  cluster.run_for(10s);
  oslo.node().set_limits(0, 400 * kKiB);
  cluster.run_for(1500ms);
  REQUIRE(oslo.inspect().status().chunks.missing_chunks > 0);
  oslo.node().set_limits(0, 0);
  cluster.run_for(2500ms);
  CHECK(oslo.inspect().status().chunks.missing_chunks == 0);
}

TEST_CASE_METHOD(Limited, "a limit that is raised owes nothing to the one before") {
  const bool sends = GENERATE(false, true);
  oslo.node().set_limits(kRate / 100, 0);
  cluster.run_for(1s);
  write_noise(sends ? oslo : lima);
  cluster.run_for(3s);
  oslo.node().set_limits(kRate, 0);
  cluster.run_for(2s);
  const auto direction = sends ? &Meter::Count::out_bytes : &Meter::Count::in_bytes;
  CHECK(share_over(10s, direction) == Approx(1).margin(0.05));
}

TEST_CASE_METHOD(Limited, "a cache's reads count, and the nodes of one site do not") {
  Host& near = cluster.add(HostOptions{.name = "near", .site = "oslo"});
  oslo.node().set_limits(kRate, 0);
  cluster.partition({{&oslo, &near}});
  write_noise(oslo);
  cluster.run_for(2s);
  CHECK(near.kernel().find("oslo")->stat.size == 12 * kMiB);

  Host& cache = cluster.add_blank({.name = "cache", .cache_bytes = 64 * kMiB});
  cluster.partition({{&oslo, &cache}});
  cluster.invite(oslo, cache);
  cluster.run_until("the cache shows the file",
                    [&] { return cache.is_mounted() && cache.kernel().find("oslo"); });
  cache.set_read_patience(60s);
  const Instant began = cache.now();
  REQUIRE(cache.kernel().read_file("oslo"));
  CHECK(cache.now() - began > 12 * kMiB / kRate * 950ms);
}

}  // namespace

}  // namespace patchfs::sim
