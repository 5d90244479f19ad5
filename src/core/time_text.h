// Calendar times as people type and read them.
#pragma once

#include <optional>
#include <string>

#include "core/clock.h"
#include "core/result.h"

namespace patchfs {

// `2030-01-15 09:00`, with a `T`, seconds, a fraction, and `Z`, `UTC` or an offset as one likes; a
// bare date; or seconds since 1970, as in `@1894698000`. Without a zone it is local time. Given
// `now`, also `09:00` of today and `2h ago`. A time without a fraction takes in its whole second.
Result<Time> parse_time(std::string_view text, std::optional<Time> now = {});

std::string format_time(Time time);  // "2030-01-15 09:00:00 UTC"
std::string exact_time(Time time);   // "2030-01-15T09:00:00.250000000Z"

}  // namespace patchfs
