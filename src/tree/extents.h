// Extent maps: where a file's bytes are, one row an extent.
#pragma once

#include <cstdint>

#include "tree/state.h"

namespace patchfs {

// The part of `extent` within [from, until), which must overlap it.
Extent clipped(Extent extent, std::uint64_t from, std::uint64_t until);

std::uint64_t total_length(std::span<const Extent> extents);

// Visits the extents that overlap [from, until), whole and in order, while `visit` returns true.
void scan_extents(const View& tree, Id map, std::uint64_t from, std::uint64_t until,
                  absl::FunctionRef<bool(const Extent&)> visit);

// Clipped to the range.
Extents read_extents(const View& tree, Id map, std::uint64_t from, std::uint64_t until);

// The first such offset from `offset` on, or else the size. Require: `version` is not replaced.
std::uint64_t next_data(const View& tree, const Version& version, std::uint64_t offset);
std::uint64_t next_hole(const View& tree, const Version& version, std::uint64_t offset);

// Makes a hole, and returns what was there.
Extents remove_extents(Transaction& tree, Id map, std::uint64_t from, std::uint64_t until);
Extents remove_extents(Transaction& tree, Id map, std::span<const Stretch> stretches);

// Requires: they fall in holes.
void add_extents(Transaction& tree, Id map, std::span<const Extent> extents);

// All of a version, with its appends. One that was replaced is rebuilt from its successors.
Extents content_of(const View& tree, const Version& version);

// The same, without the appends that `seen` leaves out.
Extents content_as_seen(const View& tree, const Version& version, const Marks& seen);

// A write of the start of that range, at `to`: all of it, unless it has too many extents.
Write copy_of(const View& tree, const Version& version, std::uint64_t from, std::uint64_t length,
              std::uint64_t to);

}  // namespace patchfs
