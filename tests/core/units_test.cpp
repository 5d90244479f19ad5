#include "core/units.h"

#include <catch2/catch.hpp>

#include "core/address.h"

namespace patchfs {
namespace {

using namespace std::chrono_literals;
using Catch::Contains;

template <class T>
std::string error_of(const Result<T>& result) {
  return result ? "no error" : result.error().what;
}

TEST_CASE("sizes parse as people type them") {
  const auto [text, bytes] = GENERATE(table<std::string, std::uint64_t>({
      {"0", 0},
      {"4096", 4096},
      {"12 bytes", 12},
      {"10G", 10ULL << 30},
      {" 10 GiB ", 10ULL << 30},
      {"10Gi", 10ULL << 30},
      {"500mb", 500'000'000},
      {"1.5k", 1536},
      {".5 TB", 500'000'000'000},
      {"0.0001k", 1},
      {"9223372036854775807", INT64_MAX},
  }));
  CAPTURE(text);
  CHECK(parse_size(text).value() == bytes);
}

TEST_CASE("a bad size is refused, with an example") {
  for (const char* text : {"", "G", "-1", "1e3", "1.2.3", "10 XB", "10ib", "1,000", "1 0", "1G1"}) {
    CAPTURE(text);
    CHECK_THAT(error_of(parse_size(text)), Contains("is not a size") && Contains("10GiB"));
  }
  CHECK_THAT(error_of(parse_size("8E")), Contains("too large"));
  CHECK_FALSE(parse_size(std::string(50, '9')));
  CHECK_THAT(error_of(parse_size("\x1b[2J")), Contains("\\x1b[2J"));
}

TEST_CASE("rates tell bits from bytes") {
  for (const char* text : {"100mbit", "100 Mbit/s", "100Mbps", "100mbps", "100 Mb/s", "0.1gbit",
                           "12.5MB/s", "12.5 MBps", "12.5mb/s"}) {
    CAPTURE(text);
    CHECK(parse_rate(text).value() == 12'500'000);
  }
  CHECK(parse_rate("10M").value() == 10 * kMiB);
  CHECK(parse_rate("500 B/s").value() == 500);
  CHECK(parse_rate("0").value() == 0);
  CHECK(parse_rate("1bit").value() == 1);  // Not 0, which is no limit.
  for (const char* text : {"", "100", "100/s", "fast", "10mbit/h", "-1mbit"}) {
    CAPTURE(text);
    CHECK_THAT(error_of(parse_rate(text)), Contains("is not a rate"));
  }
}

TEST_CASE("durations parse as people type them") {
  const auto [text, duration] = GENERATE(table<std::string, Duration>({
      {"0", 0s},
      {"0s", 0s},
      {"80ms", 80ms},
      {"1.5 s", 1500ms},
      {"5m", 5min},
      {"5 mins", 5min},
      {"36h", 36h},
      {"7d", 7 * 24h},
      {"2 Weeks", 14 * 24h},
      {"1h 30m", 90min},
  }));
  CAPTURE(text);
  CHECK(parse_duration(text).value().count() == duration.count());
}

TEST_CASE("a bad duration is refused") {
  for (const char* text : {"", "30", "h", "-1s", "1h30", "3 months", "1.2.3"}) {
    CAPTURE(text);
    CHECK_THAT(error_of(parse_duration(text)), Contains("is not a duration"));
  }
  CHECK_THAT(error_of(parse_duration("200y 200y")), Contains("too large"));
}

TEST_CASE("quantities are written for people") {
  CHECK(format_size(0) == "0 B");
  CHECK(format_size(1023) == "1023 B");
  CHECK(format_size(1536) == "1.5 KiB");
  CHECK(format_size(kMiB - 1) == "1 MiB");
  CHECK(format_size(41 * kMiB) == "41 MiB");
  CHECK(format_size(UINT64_MAX) == "16 EiB");
  CHECK(format_rate(12'500'000) == "100 Mbit/s");
  CHECK(format_count(999) == "999");
  CHECK(format_count(18'204) == "18,204");
  CHECK(format_count(100'000'000) == "100,000,000");
  CHECK(format_duration(-5s) == "0 seconds");
  CHECK(format_duration(80ms) == "80 ms");
  CHECK(format_duration(1900ms) == "1 second");
  CHECK(format_duration(90s) == "90 seconds");
  CHECK(format_duration(1h) == "1 hour");
  CHECK(format_duration(36h) == "36 hours");
  CHECK(format_duration(80h) == "3 days");
}

TEST_CASE("printable keeps text and escapes all else") {
  CHECK(printable("plan é 計 😀.txt") == "plan é 計 😀.txt");
  CHECK(printable("a\nb\t\\n\x1b\x7f") == R"(a\nb\t\\n\x1b\x7f)");
  CHECK(printable(ByteView("\0", 1)) == R"(\x00)");
  CHECK(printable("\xff\xe8\xa8") == R"(\xff\xe8\xa8)");  // Not UTF-8, and cut short.
  CHECK(printable("\xc2\x9b") == R"(\xc2\x9b)");          // A terminal's CSI.
  CHECK(printable("\xe0\x80\xaf") == R"(\xe0\x80\xaf)");  // An overlong slash.
  CHECK(printable("\xed\xa0\x80") == R"(\xed\xa0\x80)");  // A surrogate.
  CHECK(printable("\xe2\x80\xae") == R"(\xe2\x80\xae)");  // Right-to-left override.
}

TEST_CASE("addresses parse, and print as they were written") {
  for (const char* text : {"192.0.2.1:1", "[2001:db8::1]:65535", "[fe80::1%eth0]:7", "a-b.c:70"}) {
    CHECK(parse_address(text).value().text() == text);
  }
  CHECK(parse_address("[::1]:70").value() == Address{"::1", 70});
  CHECK(Address{"::1"}.is_numeric());
  CHECK_FALSE(Address{"localhost"}.is_numeric());
  CHECK(Address{"::"}.is_wildcard());
  CHECK(Address{"0.0.0.0"}.is_wildcard());
  CHECK_FALSE(Address{"10.0.0.0"}.is_wildcard());
}

TEST_CASE("a bad address is refused with its cause") {
  const auto [text, cause] = GENERATE(table<std::string, std::string>({
      {"", "no port"},
      {"oslo", "no port"},
      {"[::1]", "no port"},
      {":7000", "no host"},
      {"::1", "needs brackets"},
      {"::1:7000", "needs brackets"},
      {"[oslo]:7000", "do not hold an IPv6"},
      {"1.2.3.256:7000", "four numbers"},
      {"tcp://oslo:7000", "not a valid name"},
      {"a;b:7000", "not a valid name"},
      {"oslo:", "from 1 to 65535"},
      {"oslo:0", "from 1 to 65535"},
      {"oslo:65536", "from 1 to 65535"},
      {"oslo:70x", "from 1 to 65535"},
  }));
  CAPTURE(text);
  CHECK_THAT(error_of(parse_address(text)), Contains(cause) && Contains("\nWrite HOST:PORT"));
}

TEST_CASE("a name resolves to numbers") {
  const std::vector<Address> found = resolve({"localhost", 70}).value();
  CHECK(std::ranges::count(found, Address{"127.0.0.1", 70}) > 0);
}

}  // namespace
}  // namespace patchfs
