#include "core/time_text.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/strip.h>
#include <absl/time/time.h>

#include "core/units.h"

namespace patchfs {
namespace {

absl::Time to_absl(Time time) {
  return absl::FromUnixSeconds(time.seconds) + absl::Nanoseconds(time.nanoseconds);
}

Time from_absl(absl::Time time) {
  const timespec parts = absl::ToTimespec(time);
  return {parts.tv_sec, static_cast<std::uint32_t>(parts.tv_nsec)};
}

// In upper case.
std::optional<Time> parse_absolute(std::string text) {
  const absl::TimeZone zone = absl::LocalTimeZone();
  if (text.ends_with("UTC")) text.replace(text.size() - 3, 3, "Z");
  absl::Time time;
  const auto is = [&](const std::string& format) {
    return absl::ParseTime(format, text, zone, &time, nullptr) && time != absl::InfiniteFuture() &&
           time != absl::InfinitePast();
  };
  for (const std::string date : {"%E4Y-%m-%d ", "%E4Y-%m-%dT"}) {
    for (const char* clock : {"%H:%M:%E*S", "%H:%M", "%H:%M:%E*S %Ez", "%H:%M %Ez"}) {
      if (is(date + clock)) return from_absl(time);
    }
  }
  if (is("%E4Y-%m-%d")) return from_absl(time);
  // Fewer digits are more likely a year or a date.
  constexpr std::size_t kMinDigits = 9;
  if (text.find_first_not_of("0123456789.") != std::string::npos ||
      text.substr(0, text.find('.')).size() < kMinDigits)
    return std::nullopt;
  const Result<Duration> since_1970 = parse_duration(text + "s");
  return since_1970 ? std::optional(from_absl(absl::UnixEpoch() + absl::FromChrono(*since_1970)))
                    : std::nullopt;
}

}  // namespace

Result<Time> parse_time(std::string_view text, std::optional<Time> now) {
  const absl::string_view given(text.data(), text.size());
  std::string clean =
      absl::AsciiStrToUpper(absl::StripPrefix(absl::StripAsciiWhitespace(given), "@"));
  if (now && clean == "NOW") return *now;
  if (now && clean.ends_with("AGO")) {
    return parse_duration(clean.substr(0, clean.size() - 3)).map([&](Duration span) {
      return from_absl(to_absl(*now) - absl::FromChrono(span));
    });
  }
  if (now && clean.find(':') <= 2)
    clean.insert(0, absl::FormatTime("%F ", to_absl(*now), absl::LocalTimeZone()));
  std::optional<Time> time = parse_absolute(clean);
  if (!time) {
    return fail(std::errc::invalid_argument,
                "\"{}\" is not a time\nWrite it like \"2030-01-15 09:00\", 09:00:30 or \"2h ago\".",
                printable(text));
  }
  if (!absl::StrContains(clean, '.')) time->nanoseconds = std::nano::den - 1;
  return *time;
}

std::string format_time(Time time) {
  return absl::FormatTime("%F %T UTC", to_absl(time), absl::UTCTimeZone());
}

std::string exact_time(Time time) {
  return absl::FormatTime("%FT%H:%M:%E9SZ", to_absl(time), absl::UTCTimeZone());
}

}  // namespace patchfs
