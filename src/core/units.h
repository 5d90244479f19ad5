// Quantities as people type and read them. Parsing ignores case and spaces, and takes fractions.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "core/bytes.h"
#include "core/clock.h"
#include "core/result.h"

namespace patchfs {

// In bytes. `10G` and `10 GiB` count in 1024s, `500mb` in 1000s, and a bare number is bytes.
Result<std::uint64_t> parse_size(std::string_view text);

// In bytes per second. `100mbit`, `100 Mbit/s`, `100 Mb/s` and `100Mbps` count bits; a size, as in
// `10 MB/s` or `10M`, counts bytes. Only `0` needs no unit.
Result<std::uint64_t> parse_rate(std::string_view text);

// `80ms`, `36h`, `7 days`, `1h30m`. Only `0` needs no unit.
Result<Duration> parse_duration(std::string_view text);

// These three round, so keep the number itself where it must be exact.
std::string format_size(std::uint64_t bytes);             // "512 B", "1.5 KiB", "41 MiB"
std::string format_rate(std::uint64_t bytes_per_second);  // "64 kbit/s", "2.5 Gbit/s"
std::string format_duration(Duration duration);           // "80 ms", "1 second", "3 days"

std::string exact_size(std::uint64_t bytes);  // "10G", "1536M", "1000001"

std::string exact_rate(std::uint64_t bytes_per_second);  // "100 Mbit/s", "8004 kbit/s"

std::string_view trimmed(std::string_view text);  // Without blanks and line ends around it.
bool means_none(std::string_view text);           // Nothing, `none`, `off` or `unlimited`.

std::string format_count(std::uint64_t count);  // "18,204"

// Any bytes as one line that is safe to print. UTF-8 text stays as it is. Backslashes, control
// characters, those that reorder text and bytes that are not UTF-8 become \\, \n, \t, \r or \xHH.
std::string printable(ByteView bytes);

}  // namespace patchfs
