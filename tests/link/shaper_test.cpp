#include "sim/link/shaper.h"

#include <poll.h>
#include <catch2/catch.hpp>

#include <random>

#include "tests/link/loopback.h"

namespace patchfs {
namespace {

using namespace std::chrono_literals;

Instant now() { return std::chrono::steady_clock::now(); }

void write_all(const Descriptor& socket, ByteView bytes) {
  send(socket.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
}

// Fewer, if the stream ends.
Bytes read_exactly(const Descriptor& socket, std::size_t size) {
  Bytes bytes(size, '\0');
  bytes.resize(std::max<ssize_t>(recv(socket.get(), bytes.data(), size, MSG_WAITALL), 0));
  return bytes;
}

// The errno of the next read, or 0.
int read_error(const Descriptor& socket) {
  char byte = 0;
  return recv(socket.get(), &byte, 1, 0) < 0 ? errno : 0;
}

// Writes until the socket has taken nothing for a while, and returns how much it took.
std::size_t stuff(const Descriptor& socket, std::size_t most) {
  const Bytes block(64 * kKiB, 'x');
  std::size_t total = 0;
  pollfd writable{socket.get(), POLLOUT};
  while (total < most && poll(&writable, 1, 200) == 1 && writable.revents == POLLOUT) {
    total += std::max<ssize_t>(send(socket.get(), block.data(), block.size(), MSG_DONTWAIT), 0);
  }
  return total;
}

struct Ends {
  Descriptor near;
  Descriptor far;
};

struct Bench {
  ReservedPort target;
  RunningLink link;

  explicit Bench(Shape shape = {}) : link(target.address, shape) {
    listen(target.socket.get(), 16);
  }

  [[nodiscard]] Ends connect() const {
    Descriptor near = connect_to(link.address());
    return {std::move(near), Descriptor(accept(target.socket.get(), nullptr, nullptr))};
  }
};

TEST_CASE("a link carries every byte, then the end, and counts them") {
  Bench bench({.delay = 5ms});
  const Ends ends = bench.connect();
  std::minstd_rand random(1);
  Bytes bytes(12 * kMiB, '\0');
  for (char& byte : bytes) byte = static_cast<char>(random());
  const std::jthread writer([&] {
    write_all(ends.near, bytes);
    shutdown(ends.near.get(), SHUT_WR);
  });
  const bool same = read_exactly(ends.far, bytes.size() + 1) == bytes;
  CHECK(same);

  write_all(ends.far, "thanks");  // The other direction is still open.
  CHECK(read_exactly(ends.near, 6) == "thanks");
  const Relayed relayed = bench.link.freeze().relayed();
  CHECK(relayed.forward_bytes == bytes.size());
  CHECK(relayed.backward_bytes == 6);
}

TEST_CASE("each direction is delayed") {
  const Bench bench({.delay = 50ms});
  const Ends ends = bench.connect();
  for (const auto& [from, to] :
       {std::pair(&ends.near, &ends.far), std::pair(&ends.far, &ends.near)}) {
    const Instant start = now();
    write_all(*from, "x");
    CHECK(read_exactly(*to, 1) == "x");
    CHECK((now() - start) / 1ms >= 50);
  }
}

TEST_CASE("connections share the rate evenly") {
  constexpr std::size_t kEach = 50'000;
  Bench bench({.bytes_per_second = 200'000});
  const Ends first = bench.connect();
  const Ends second = bench.connect();
  bench.link.freeze();
  write_all(first.near, Bytes(kEach, 'a'));
  write_all(second.near, Bytes(kEach, 'b'));
  const Instant start = now();
  bench.link.resume();

  CHECK(read_exactly(first.far, kEach).size() == kEach);
  CHECK(bench.link.freeze().relayed().forward_bytes > 2 * kEach * 9 / 10);
  CHECK((now() - start) / 1ms >= 450);
}

TEST_CASE("a receiver that does not read holds the sender back") {
  const Bench bench({.bytes_per_second = 1'000'000'000});
  const Ends ends = bench.connect();
  const std::size_t taken = stuff(ends.near, 256 * kMiB);
  CHECK(taken < 256 * kMiB);
  CHECK(read_exactly(ends.far, taken).size() == taken);
}

TEST_CASE("a cut resets old and new connections until it is healed") {
  Bench bench;
  const Ends before = bench.connect();
  bench.link.cut();
  CHECK(read_error(before.near) == ECONNRESET);
  CHECK(read_error(before.far) == ECONNRESET);
  const Descriptor during = connect_to(bench.link.address());
  CHECK(read_error(during) != EAGAIN);

  bench.link.heal();
  const Ends after = bench.connect();
  write_all(after.near, "again");
  CHECK(read_exactly(after.far, 5) == "again");
}

TEST_CASE("a target that refuses is passed on as a reset") {
  const ReservedPort target;
  const RunningLink link(target.address, {.delay = 50ms});
  CHECK(read_error(connect_to(link.address())) == ECONNRESET);
}

TEST_CASE("a port that is taken gives the cause and the remedy") {
  const Bench bench;
  const Result<Shaper> second = Shaper::open(bench.link.address(), bench.target.address, {});
  REQUIRE_FALSE(second);
  CHECK_THAT(second.error().what,
             Catch::Contains("already in use") && Catch::Contains("another port"));
}

}  // namespace
}  // namespace patchfs
