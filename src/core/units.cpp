#include "core/units.h"

#include <absl/strings/ascii.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <optional>
#include <span>

namespace patchfs {
namespace {

using namespace std::chrono_literals;

// Holds any 19 digits times any unit.
using Wide = __uint128_t;

struct Number {
  Wide digits = 0;
  Wide divisor = 1;

  // Rounds up, because zero often means "no limit" and a small quantity must not become that.
  [[nodiscard]] Wide times(std::uint64_t unit) const {
    return (digits * unit + divisor - 1) / divisor;
  }
};

struct TimeUnit {
  std::string_view name;
  std::string_view symbol;
  Duration length;
};

constexpr std::array<TimeUnit, 11> kTimeUnits{{
    {"nanosecond", "ns", 1ns},
    {"microsecond", "us", 1us},
    {"millisecond", "ms", 1ms},
    {"second", "s", 1s},
    {"sec", "s", 1s},
    {"minute", "m", 1min},
    {"min", "m", 1min},
    {"hour", "h", 1h},
    {"day", "d", 24h},
    {"week", "w", 7 * 24h},
    {"year", "y", 365 * 24h},
}};

bool is_digit(char c) { return c >= '0' && c <= '9'; }
bool is_upper(char c) { return c >= 'A' && c <= 'Z'; }

void skip_spaces(std::string_view& text) {
  while (text.starts_with(' ')) text.remove_prefix(1);
}

bool remove_suffix(std::string& text, std::string_view suffix) {
  if (!text.ends_with(suffix)) return false;
  text.resize(text.size() - suffix.size());
  return true;
}

std::string lower(std::string text) {
  for (char& c : text) c = is_upper(c) ? static_cast<char>(c - 'A' + 'a') : c;
  return text;
}

std::optional<Number> take_number(std::string_view& text) {
  constexpr int kMaxDigits = 19;
  skip_spaces(text);
  Number number;
  int count = 0;
  bool in_fraction = false;
  for (; !text.empty(); text.remove_prefix(1)) {
    if (text.front() == '.' && !in_fraction) {
      in_fraction = true;
      continue;
    }
    if (!is_digit(text.front())) break;
    if (++count > kMaxDigits) return std::nullopt;
    number.digits = number.digits * 10 + (text.front() - '0');
    if (in_fraction) number.divisor *= 10;
  }
  return count > 0 ? std::optional(number) : std::nullopt;
}

// All up to the next number, without spaces.
std::string take_unit(std::string_view& text) {
  std::string unit;
  for (; !text.empty() && !is_digit(text.front()) && text.front() != '.'; text.remove_prefix(1)) {
    if (text.front() != ' ') unit += text.front();
  }
  return unit;
}

// What "", "k" or "ki" and their like stand for. The letter alone is a power of `base`.
std::optional<std::uint64_t> prefix_value(std::string prefix, std::uint64_t base) {
  if (prefix.empty()) return 1;
  if (remove_suffix(prefix, "i")) base = 1024;
  const std::size_t index = std::string_view("kmgtpe").find(prefix);
  if (prefix.size() != 1 || index == std::string_view::npos) return std::nullopt;
  std::uint64_t value = base;
  for (std::size_t i = 0; i < index; ++i) value *= base;
  return value;
}

std::optional<std::uint64_t> size_unit(std::string unit) {
  const bool spelled =
      remove_suffix(unit, "bytes") || remove_suffix(unit, "byte") || remove_suffix(unit, "b");
  return prefix_value(unit, spelled ? 1000 : 1024);
}

std::optional<std::uint64_t> time_unit(std::string_view unit) {
  const std::string_view singular = unit.substr(0, unit.size() - (unit.ends_with('s') ? 1 : 0));
  for (const TimeUnit& known : kTimeUnits) {
    if (unit == known.symbol || singular == known.name) return known.length.count();
  }
  return std::nullopt;
}

tl::unexpected<Error> not_a(std::string_view kind, std::string_view text,
                            std::string_view examples) {
  return fail(std::errc::invalid_argument,
              "\"{}\" is not a {}\nWrite a number and a unit, such as {}.", printable(text), kind,
              examples);
}

Result<std::uint64_t> within(std::uint64_t limit, Wide value, std::string_view text) {
  if (value <= limit) return static_cast<std::uint64_t>(value);
  return fail(std::errc::result_out_of_range, "\"{}\" is too large\nGive a smaller value.",
              printable(text));
}

// In the largest of `units`, each `step` times the last, that leaves at least 1.
std::string scaled(double value, double step, std::span<const std::string_view> units) {
  std::size_t unit = 0;
  for (; std::round(value) >= step && unit + 1 < units.size(); ++unit) value /= step;
  std::string digits = fmt::format("{:.{}f}", value, value < 10 ? 1 : 0);
  remove_suffix(digits, ".0");
  return fmt::format("{} {}", digits, units[unit]);
}

// The length of the character at the front of `bytes`, or 0 if it must not be printed.
std::size_t printable_length(ByteView bytes) {
  const std::uint8_t lead = raw(bytes)[0];
  if (lead < 0x80) return lead >= ' ' && lead != 0x7f && lead != '\\' ? 1 : 0;
  if (lead < 0xc2 || lead > 0xf4) return 0;
  const std::size_t length = 2 + (lead >= 0xe0 ? 1 : 0) + (lead >= 0xf0 ? 1 : 0);
  if (bytes.size() < length) return 0;
  std::uint32_t code = lead & (0x7fU >> length);
  for (std::size_t i = 1; i < length; ++i) {
    if ((raw(bytes)[i] & 0xc0) != 0x80) return 0;
    code = code << 6 | (raw(bytes)[i] & 0x3fU);
  }
  const auto in = [code](std::uint32_t low, std::uint32_t high) {
    return code >= low && code <= high;
  };
  constexpr std::array<std::uint32_t, 3> kLowest{0xa0, 0x800, 0x10000};  // Past the C1 controls.
  const bool valid = in(kLowest[length - 2], 0x10ffff) && !in(0xd800, 0xdfff);
  const bool moves_text =
      code == 0x61c || in(0x200e, 0x200f) || in(0x2028, 0x202e) || in(0x2066, 0x2069);
  return valid && !moves_text ? length : 0;
}

std::string escape(char byte) {
  switch (byte) {
    case '\\': return "\\\\";
    case '\n': return "\\n";
    case '\r': return "\\r";
    case '\t': return "\\t";
    default: return "\\x" + hex({&byte, 1});
  }
}

}  // namespace

Result<std::uint64_t> parse_size(std::string_view text) {
  std::string_view rest = text;
  const std::optional<Number> number = take_number(rest);
  const std::optional<std::uint64_t> unit = size_unit(lower(take_unit(rest)));
  if (!number || !unit || !rest.empty()) return not_a("size", text, "500MB or 10GiB");
  return within(INT64_MAX, number->times(*unit), text);
}

Result<std::uint64_t> parse_rate(std::string_view text) {
  std::string_view rest = text;
  std::optional<Number> number = take_number(rest);
  const std::string typed = take_unit(rest);
  // The one place where case counts: Mb/s and Mbps are bits, MB/s and MBps are bytes.
  const bool short_for_bits =
      typed.ends_with("bps") || (typed.ends_with("b/s") && is_upper(typed.front()));
  std::string name = lower(typed);
  if (!remove_suffix(name, "/s")) remove_suffix(name, "ps");
  const bool bits = remove_suffix(name, "bits") || remove_suffix(name, "bit") ||
                    (short_for_bits && remove_suffix(name, "b"));
  const std::optional<std::uint64_t> unit = bits ? prefix_value(name, 1000) : size_unit(name);
  if (!number || !unit || !rest.empty() || (name.empty() && !bits && number->digits != 0)) {
    return not_a("rate", text, "100mbit or 10MB/s");
  }
  if (bits) number->divisor *= 8;
  return within(INT64_MAX, number->times(*unit), text);
}

Result<Duration> parse_duration(std::string_view text) {
  std::string_view rest = text;
  std::uint64_t total_ns = 0;
  do {
    const std::optional<Number> number = take_number(rest);
    const std::string name = lower(take_unit(rest));
    const bool bare_zero = number && number->digits == 0 && name.empty() && rest.empty();
    if (bare_zero) break;
    const std::optional<std::uint64_t> unit = time_unit(name);
    if (!number || !unit) return not_a("duration", text, "80ms, 30s, 36h or 7d");
    const Result<std::uint64_t> sum = within(INT64_MAX, total_ns + number->times(*unit), text);
    PATCHFS_TRY(sum);
    total_ns = *sum;
  } while (!rest.empty());
  return Duration(total_ns);
}

std::string format_size(std::uint64_t bytes) {
  constexpr std::array<std::string_view, 7> kUnits{"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
  return scaled(static_cast<double>(bytes), 1024, kUnits);
}

std::string format_rate(std::uint64_t bytes_per_second) {
  constexpr std::array<std::string_view, 5> kUnits{"bit/s", "kbit/s", "Mbit/s", "Gbit/s", "Tbit/s"};
  return scaled(static_cast<double>(bytes_per_second) * 8, 1000, kUnits);
}

std::string format_duration(Duration duration) {
  duration = std::max(duration, Duration::zero());
  const auto in = [duration](Duration unit, std::string_view name) {
    const std::int64_t count = duration / unit;
    return fmt::format("{} {}{}", format_count(count), name, count == 1 ? "" : "s");
  };
  if (duration >= 48h) return in(24h, "day");
  if (duration >= 2h || duration == 1h) return in(1h, "hour");
  if (duration >= 2min || duration == 1min) return in(1min, "minute");
  if (duration >= 1s || duration == 0s) return in(1s, "second");
  return fmt::format("{} ms", duration / 1ms);
}

std::string exact_size(std::uint64_t bytes) {
  std::string_view unit;
  for (const std::string_view larger : {"K", "M", "G", "T"}) {
    if (bytes == 0 || bytes % kKiB != 0) break;
    bytes /= kKiB;
    unit = larger;
  }
  return fmt::format("{}{}", bytes, unit);
}

std::string format_count(std::uint64_t count) {
  std::string digits = std::to_string(count);
  for (std::size_t end = digits.size(); end > 3; end -= 3) digits.insert(end - 3, 1, ',');
  return digits;
}

std::string printable(ByteView bytes) {
  std::string text;
  while (!bytes.empty()) {
    const std::size_t length = printable_length(bytes);
    if (length > 0) {
      text += bytes.substr(0, length);
    } else {
      text += escape(bytes.front());
    }
    bytes.remove_prefix(std::max<std::size_t>(length, 1));
  }
  return text;
}

std::string exact_rate(std::uint64_t bytes_per_second) {
  std::uint64_t count = 8 * bytes_per_second;
  std::string_view prefixes = " kMG";
  for (; count > 0 && count % 1000 == 0 && prefixes.size() > 1; prefixes.remove_prefix(1))
    count /= 1000;
  return fmt::format("{} {}bit/s", count, trimmed(prefixes.substr(0, 1)));
}

std::string_view trimmed(std::string_view text) {
  const absl::string_view rest =
      absl::StripAsciiWhitespace(absl::string_view(text.data(), text.size()));
  return {rest.data(), rest.size()};
}

bool means_none(std::string_view text) {
  const std::string word = lower(std::string(trimmed(text)));
  return word.empty() || word == "none" || word == "off" || word == "unlimited";
}

}  // namespace patchfs
