// Writes to one file, joined for one patch.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "core/bytes.h"

namespace patchfs {

struct Run {
  std::uint64_t offset = 0;
  Bytes bytes;
  // Kept for a program that asks for the attributes after each write. Forgotten at any change.
  mutable std::optional<std::uint64_t> replaced_bytes;

  [[nodiscard]] std::uint64_t end() const { return offset + bytes.size(); }
};

// In order of offset, and without overlaps. Appends make a single run, at 0.
class Runs {
 public:
  Runs(std::optional<std::uint64_t> offset, ByteView bytes);  // Without an offset, an append.

  // False, with no effect, if it would reach into a later run or mix appends with other writes.
  bool add(std::optional<std::uint64_t> offset, ByteView bytes);
  void drop_front(std::size_t bytes);  // Requires: `is_stream`.

  [[nodiscard]] const std::vector<Run>& all() const { return runs_; }
  [[nodiscard]] std::size_t bytes() const { return bytes_; }
  [[nodiscard]] bool are_appends() const { return are_appends_; }
  // Whether each write had an offset, and began where the last had ended.
  [[nodiscard]] bool is_stream() const { return is_stream_; }

 private:
  std::vector<Run> runs_;
  std::size_t bytes_;
  bool are_appends_;
  bool is_stream_;
};

}  // namespace patchfs
