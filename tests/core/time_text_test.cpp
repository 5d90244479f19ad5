#include <catch2/catch.hpp>

#include "core/time_text.h"

namespace patchfs {
namespace {

constexpr Time kNine{1'894'698'000};  // 2030-01-15 09:00:00 UTC

TEST_CASE("a time is read in the forms that people and programs write") {
  for (const char* text : {"2030-01-15 09:00:00 UTC", "2030-01-15t09:00:00z",
                           "2030-01-15 09:00 utc", "2030-01-15T11:00:00+02:00",
                           "2030-01-15 04:00:00 -0500", "@1894698000", " 1894698000\r\n"}) {
    INFO(text);
    CHECK(parse_time(text) == Time{kNine.seconds, 999'999'999});
  }
  CHECK(parse_time("1894698000.25") == Time{kNine.seconds, 250'000'000});
  CHECK(parse_time(exact_time({kNine.seconds, 7})) == Time{kNine.seconds, 7});
  CHECK(parse_time("1h 30m ago", kNine) == Time{kNine.seconds - 5400});
  CHECK(format_time(kNine) == "2030-01-15 09:00:00 UTC");
}

TEST_CASE("what could be taken for another time is refused") {
  for (const char* text :
       {"", "2030", "20300115", "01/02/2030", "2030-02-30", "infinite-future", "09:00", "2h ago"}) {
    INFO(text);
    CHECK_FALSE(parse_time(text));
  }
}

}  // namespace

}  // namespace patchfs
