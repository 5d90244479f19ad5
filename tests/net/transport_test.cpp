#include "net/transport.h"

#include <catch2/catch.hpp>
#include <zmq.hpp>

#include "tests/net/sites.h"

namespace patchfs {
namespace {

using namespace std::chrono_literals;
using Catch::Contains;

constexpr std::array kLanes{Lane::urgent, Lane::bulk};

// With these, a test that passes cannot owe it to a timer.
constexpr TransportLimits kNoBeat{.beat = 1h};
constexpr TransportLimits kNoSilence{.beat = 50ms, .silent_beats = 100'000};

constexpr TransportLimits kHasty{.beat = 100ms, .silent_beats = 10};

Bytes numbered(std::size_t number, std::size_t size = 8) {
  Bytes bytes = make_key(std::uint64_t{number});
  bytes.resize(size, 'x');
  return bytes;
}

// How many frames `site` has on `lane`, before the first one that is out of order.
std::size_t count_in_order(const Site& site, Lane lane) {
  std::size_t count = 0;
  for (const Frame& frame : site.inbox) {
    if (frame.lane != lane || frame.bytes.starts_with("probe")) continue;
    if (key_part<std::uint64_t>(frame.bytes) != count) break;
    ++count;
  }
  return count;
}

bool is_hung_up(const Descriptor& socket) {
  pollfd closed{socket.get(), POLLRDHUP};
  return poll(&closed, 1, 0) == 1;
}

// Holds a site's keys, and sends what a Transport never would.
class RawDealer {
 public:
  static constexpr ByteView kHello{"\0one", 4};
  static constexpr ByteView kFrameTag = "\4";

  RawDealer(const Site& from, const Site& to) {
    socket_.set(zmq::sockopt::linger, 0);
    socket_.set(zmq::sockopt::reconnect_ivl, 3'600'000);
    socket_.set(zmq::sockopt::curve_serverkey, view(to.key()));
    socket_.set(zmq::sockopt::curve_publickey, view(from.key()));
    socket_.set(zmq::sockopt::curve_secretkey, view(from.keys.secret_key));
    zmq_socket_monitor(socket_.handle(), "inproc://events", ZMQ_EVENT_DISCONNECTED);
    events_.connect("inproc://events");
    socket_.connect("tcp://" + to.port.address.text());
  }
  ~RawDealer() { zmq_socket_monitor(socket_.handle(), nullptr, 0); }

  void send(ByteView part, zmq::send_flags flags = zmq::send_flags::none) {
    socket_.send(zmq::buffer(part), flags | zmq::send_flags::dontwait);
  }
  void send_frame(const Bytes& bytes) { send(Bytes(kFrameTag) + bytes); }

  [[nodiscard]] bool is_hung_up() const {
    return (events_.get(zmq::sockopt::events) & ZMQ_POLLIN) != 0;
  }

 private:
  zmq::context_t context_;
  zmq::socket_t socket_{context_, zmq::socket_type::dealer};
  zmq::socket_t events_{context_, zmq::socket_type::pair};
};

TEST_CASE_METHOD(Sites, "frames sent during the first dial arrive, and are answered") {
  Site& server = listening(kNoBeat);
  Site& cache = dialling_only(kNoBeat);
  const std::string host = GENERATE("127.0.0.1", "localhost");
  server.transport->set_contacts({cache.admitted()});
  cache.transport->set_contacts({server.at({host, server.port.address.port})});

  cache.send(server, Lane::urgent, "question");
  REQUIRE(run_until([&] { return server.has("question"); }));
  CHECK(server.inbox[0].peer == cache.key());
  CHECK(server.inbox[0].lane == Lane::urgent);

  server.send(cache, Lane::bulk, "");
  REQUIRE(run_until([&] { return cache.has(""); }));
  CHECK(cache.inbox[0].peer == server.key());
  CHECK(cache.inbox[0].lane == Lane::bulk);
}

TEST_CASE_METHOD(Sites, "frames stay in order while a second route comes up") {
  Site& oslo = listening(kNoBeat);
  Site& lima = listening(kNoBeat);
  const RunningLink slow(oslo.port.address, {.delay = 30ms});
  oslo.transport->set_contacts({lima.admitted()});
  lima.transport->set_contacts({oslo.at(slow.address())});
  REQUIRE(reaches(oslo, lima));

  oslo.transport->set_contacts({lima.dialled()});
  constexpr std::size_t kCount = 100;
  for (std::size_t i = 0; i < kCount; ++i) {
    for (const Lane lane : kLanes) {
      oslo.send(lima, lane, numbered(i));
      lima.send(oslo, lane, numbered(i));
    }
    run_for(2ms);
  }
  for (const Lane lane : kLanes) {
    CHECK(run_until([&] { return count_in_order(lima, lane) == kCount; }));
    CHECK(run_until([&] { return count_in_order(oslo, lane) == kCount; }));
  }
}

TEST_CASE_METHOD(Sites, "a whole window of credit is sent at once without loss") {
  Site& oslo = listening(kNoBeat);
  Site& lima = dialling_only(kNoBeat);
  oslo.transport->set_contacts({lima.admitted()});
  lima.transport->set_contacts({oslo.dialled()});
  REQUIRE(reaches(oslo, lima));

  const auto [count, size] =
      GENERATE(table<std::size_t, std::size_t>({{1024, 64 * kKiB}, {20'000, 8}, {2, kMiB}}));
  const bool from_listener = GENERATE(true, false);
  const Site& from = from_listener ? oslo : lima;
  Site& to = from_listener ? lima : oslo;
  for (std::size_t i = 0; i < count; ++i) from.send(to, Lane::bulk, numbered(i, size));
  from.send(to, Lane::bulk, "last");
  REQUIRE(run_until([&] { return !to.inbox.empty() && to.inbox.back().bytes == "last"; }));
  to.inbox.pop_back();
  CHECK(count_in_order(to, Lane::bulk) == count);
  CHECK(to.inbox.back().bytes.size() == size);
}

TEST_CASE_METHOD(Sites, "what waits for a peer is bounded") {
  Site& oslo = listening();
  Site& lima = dialling_only({.max_queued_bytes = 2 * kMiB});
  RunningLink link(oslo.port.address);
  oslo.transport->set_contacts({lima.admitted()});
  lima.transport->set_contacts({oslo.at(link.address())});
  const bool connected = GENERATE(true, false);
  if (connected) REQUIRE(reaches(lima, oslo));

  link.freeze();
  constexpr std::size_t kCount = 1024;
  for (std::size_t i = 0; i < kCount; ++i) lima.send(oslo, Lane::bulk, numbered(i, 64 * kKiB));
  link.resume();
  REQUIRE(reaches(lima, oslo));
  CHECK(count_in_order(oslo, Lane::bulk) >= 30);
  CHECK(oslo.inbox.size() < kCount / 2);  // The kernel's buffers hold some too.
}

TEST_CASE_METHOD(Sites, "a peer that starts late is dialled, and gets nothing stale") {
  Site& oslo = down();
  Site& lima = dialling_only(kNoSilence);
  lima.transport->set_contacts({oslo.dialled()});
  lima.send(oslo, Lane::bulk, "stale");
  run_for(500ms);

  oslo.transport = Transport::open(oslo.keys, oslo.port.address.text()).value();
  oslo.transport->set_contacts({lima.admitted()});
  CHECK(reaches(lima, oslo));
  CHECK_FALSE(oslo.has("stale"));
}

TEST_CASE_METHOD(Sites, "a stranger is refused until it is made a contact") {
  Site& oslo = listening(kNoSilence);
  Site& lima = dialling_only(kNoSilence);
  RawDealer raw_lima(lima, oslo);
  raw_lima.send_frame("raw");
  CHECK(run_until([&] { return raw_lima.is_hung_up(); }));

  lima.transport->set_contacts({oslo.dialled()});
  lima.send(oslo, Lane::urgent, "let me in");
  run_for(300ms);
  CHECK(oslo.inbox.empty());

  oslo.transport->set_contacts({lima.admitted()});
  CHECK(reaches(lima, oslo));
}

TEST_CASE_METHOD(Sites, "a listener with another key gets nothing") {
  Site& oslo = listening(kNoSilence);
  Site& lima = dialling_only(kNoSilence);
  const PublicKey wanted = GENERATE(as<bool>(), true, false) ? down().key() : PublicKey{};
  oslo.transport->set_contacts({lima.admitted()});
  lima.transport->set_contacts({{wanted, oslo.port.address.text()}, {oslo.key(), "no address"}});
  lima.transport->send({wanted, Lane::urgent, "secret"});
  lima.send(oslo, Lane::urgent, "nowhere to go");
  run_for(300ms);
  CHECK(oslo.inbox.empty());
}

TEST_CASE_METHOD(Sites, "a contact that is removed is no longer heard, and is hung up on") {
  Site& oslo = listening(kNoSilence);
  Site& lima = down();
  oslo.transport->set_contacts({lima.admitted()});
  RawDealer dealer(lima, oslo);
  dealer.send(RawDealer::kHello);
  dealer.send_frame("before");
  REQUIRE(run_until([&] { return oslo.has("before"); }));

  oslo.transport->set_contacts({});
  dealer.send_frame("after");
  CHECK(run_until([&] { return dealer.is_hung_up(); }));
  CHECK_FALSE(oslo.has("after"));
}

TEST_CASE_METHOD(Sites, "a listener that restarts is dialled again") {
  Site& oslo = listening(kNoSilence);
  Site& lima = dialling_only(kNoSilence);
  lima.transport->set_contacts({oslo.dialled()});
  for (int start = 0; start < 3; ++start) {
    oslo.transport->set_contacts({lima.admitted()});
    CHECK(reaches(oslo, lima));
    CHECK(reaches(lima, oslo));
    oslo.transport.reset();
    oslo.transport = Transport::open(oslo.keys, oslo.port.address.text(), kNoSilence).value();
  }
}

TEST_CASE_METHOD(Sites, "a peer that lost power is reached on its new connections at once") {
  Site& oslo = listening(kNoBeat);
  Site& lima = listening(kNoBeat);
  const bool oslo_dialled = GENERATE(true, false);
  RunningLink link(oslo_dialled ? lima.port.address : oslo.port.address);
  oslo.transport->set_contacts({oslo_dialled ? lima.at(link.address()) : lima.admitted()});
  lima.transport->set_contacts({oslo_dialled ? oslo.admitted() : oslo.at(link.address())});
  REQUIRE(reaches(oslo, lima));
  REQUIRE(reaches(lima, oslo));

  link.freeze();
  lima.transport = Transport::open(lima.keys, "", kNoBeat).value();
  lima.transport->set_contacts({oslo.dialled()});
  lima.send(oslo, Lane::urgent, "I am back");
  REQUIRE(run_until([&] { return oslo.has("I am back"); }));
  oslo.send(lima, Lane::urgent, "welcome");
  oslo.send(lima, Lane::bulk, "news");
  CHECK(run_until([&] { return lima.has("welcome") && lima.has("news"); }));
}

TEST_CASE_METHOD(Sites, "a link that is cut and healed carries frames again") {
  Site& oslo = listening(kNoSilence);
  Site& lima = dialling_only(kNoSilence);
  RunningLink link(oslo.port.address, {.delay = 5ms});
  oslo.transport->set_contacts({lima.admitted()});
  lima.transport->set_contacts({oslo.at(link.address())});
  REQUIRE(reaches(oslo, lima));

  link.cut();
  oslo.send(lima, Lane::bulk, "lost");
  run_for(300ms);
  link.heal();
  CHECK(reaches(oslo, lima));
  CHECK(reaches(lima, oslo));
  CHECK_FALSE(lima.has("lost"));
}

TEST_CASE_METHOD(Sites, "a route that falls silent gives way to the other") {
  Site& oslo = listening(kHasty);
  Site& lima = listening(kHasty);
  RunningLink link(oslo.port.address);
  oslo.transport->set_contacts({lima.admitted()});
  lima.transport->set_contacts({oslo.at(link.address())});
  REQUIRE(reaches(oslo, lima));
  REQUIRE(reaches(lima, oslo));

  oslo.transport->set_contacts({lima.dialled()});
  link.freeze();
  CHECK(reaches(oslo, lima));
  CHECK(reaches(lima, oslo));
}

TEST_CASE_METHOD(Sites, "a dial that gets no answer is made again") {
  Site& oslo = down();
  Site& lima = dialling_only({.beat = 50ms, .silent_beats = 2});
  listen(oslo.port.socket.get(), 16);
  lima.transport->set_contacts({oslo.dialled()});
  std::vector<Descriptor> dials;
  CHECK(run_until([&] {
    pollfd waiting{oslo.port.socket.get(), POLLIN};
    if (poll(&waiting, 1, 0) == 1) dials.emplace_back(accept(waiting.fd, nullptr, nullptr));
    return dials.size() > kLanes.size() && is_hung_up(dials.front());
  }));
}

TEST_CASE_METHOD(Sites, "a frame that takes longer than the limit on silence still arrives") {
  Site& oslo = listening(kHasty);
  Site& lima = dialling_only(kHasty);
  const RunningLink link(oslo.port.address, {.bytes_per_second = 8000});
  oslo.transport->set_contacts({lima.admitted()});
  lima.transport->set_contacts({oslo.at(link.address())});
  REQUIRE(reaches(oslo, lima));

  const Bytes slow(24'000, 's');
  oslo.send(lima, Lane::bulk, slow);
  lima.send(oslo, Lane::bulk, slow);
  oslo.send(lima, Lane::urgent, "overtakes");
  REQUIRE(run_until([&] { return lima.has("overtakes"); }));
  CHECK_FALSE(lima.has(slow));
  CHECK(run_until([&] { return lima.has(slow) && oslo.has(slow); }));
}

TEST_CASE_METHOD(Sites, "an idle connection is kept up by small pings") {
  Site& oslo = listening(kHasty);
  Site& lima = dialling_only(kHasty);
  RunningLink link(oslo.port.address);
  oslo.transport->set_contacts({lima.admitted()});
  lima.transport->set_contacts({oslo.at(link.address())});
  REQUIRE(reaches(oslo, lima));

  const std::uint64_t before = link.freeze().relayed().forward_bytes;
  link.resume();
  constexpr int kBeats = 15;
  run_for(kBeats * kHasty.beat);
  const std::uint64_t sent = link.freeze().relayed().forward_bytes - before;
  CHECK(sent > 0);
  CHECK(sent < kBeats * kLanes.size() * 45);  // A handshake would be hundreds more.
}

TEST_CASE_METHOD(Sites, "a peer that sends too large a frame is cut off") {
  Site& oslo = listening(kNoBeat);
  Site& lima = down();
  oslo.transport->set_contacts({lima.admitted()});
  RawDealer dealer(lima, oslo);
  dealer.send_frame(Bytes(kMaxFrameBytes, 'x'));
  REQUIRE(run_until([&] { return oslo.inbox.size() == 1; }));
  dealer.send_frame(Bytes(kMaxFrameBytes + 1, 'x'));
  CHECK(run_until([&] { return dealer.is_hung_up(); }));
  CHECK(oslo.inbox.size() == 1);
}

TEST_CASE_METHOD(Sites, "malformed messages are dropped") {
  Site& oslo = listening(kNoBeat);
  Site& lima = down();
  oslo.transport->set_contacts({lima.admitted()});
  RawDealer dealer(lima, oslo);
  dealer.send("");
  dealer.send("\xff unknown");
  dealer.send(RawDealer::kHello);
  dealer.send(RawDealer::kHello);
  dealer.send(RawDealer::kFrameTag, zmq::send_flags::sndmore);
  dealer.send_frame("second part");
  dealer.send_frame("good");
  REQUIRE(run_until([&] { return oslo.has("good"); }));
  CHECK(oslo.inbox.size() == 1);
}

TEST_CASE_METHOD(Sites, "a peer's new connection replaces its old one") {
  Site& oslo = listening(kNoSilence);
  Site& lima = down();
  oslo.transport->set_contacts({lima.admitted()});
  RawDealer older(lima, oslo);
  older.send(RawDealer::kHello);
  older.send_frame("older");
  REQUIRE(run_until([&] { return oslo.has("older"); }));

  RawDealer newer(lima, oslo);
  newer.send(RawDealer::kHello);
  CHECK(run_until([&] { return older.is_hung_up(); }));
  CHECK_FALSE(newer.is_hung_up());
}

TEST_CASE_METHOD(Sites, "idle strangers are limited, and make way for contacts") {
  const bool in_all = GENERATE(true, false);
  TransportLimits limits = kNoBeat;
  (in_all ? limits.max_connections : limits.max_handshakes) = 4;
  Site& oslo = listening(limits);
  Site& lima = dialling_only(kNoBeat);
  oslo.transport->set_contacts({lima.admitted()});

  std::array<Descriptor, 10> strangers;
  for (Descriptor& stranger : strangers) stranger = connect_to(oslo.port.address);
  CHECK(run_until([&] { return std::ranges::count_if(strangers, is_hung_up) == 6; }));
  CHECK_FALSE(is_hung_up(strangers.back()));

  lima.transport->set_contacts({oslo.dialled()});
  CHECK(reaches(lima, oslo));
}

TEST_CASE_METHOD(Sites, "a connection that never says hello is closed") {
  const Site& oslo = listening({.beat = 20ms, .silent_beats = 2});
  const Descriptor stranger = connect_to(oslo.port.address);
  CHECK(run_until([&] { return is_hung_up(stranger); }, 10s));
}

TEST_CASE_METHOD(Sites, "a transport with nothing to do asks for no call until the next beat") {
  Site& oslo = listening(kNoBeat);
  Site& lima = dialling_only(kNoBeat);
  oslo.transport->set_contacts({lima.admitted()});
  lima.transport->set_contacts({oslo.dialled()});
  REQUIRE(reaches(oslo, lima));
  CHECK(run_until([&] {
    pollfd readable{oslo.transport->fd(), POLLIN};
    return poll(&readable, 1, 100) == 0 &&
           oslo.transport->wake() > std::chrono::steady_clock::now() + 30min;
  }));
}

TEST_CASE_METHOD(Sites, "an address that cannot be listened on gives the cause and the remedy") {
  const Site& oslo = listening();
  const auto error_of = [&](const std::string& address) {
    const auto transport = Transport::open(oslo.keys, address);
    return transport ? "no error" : transport.error().what;
  };
  CHECK_THAT(error_of(oslo.port.address.text()),
             Contains("already in use") && Contains("another port"));
  CHECK_THAT(error_of("oslo"), Contains("no port") && Contains("HOST:PORT"));
}

}  // namespace
}  // namespace patchfs
