// What happened in a run, one line an event.
#pragma once

#include <fmt/core.h>

#include <cstdio>
#include <optional>
#include <string>
#include <vector>

#include "sim/timeline.h"

namespace patchfs::sim {

class Trace {
 public:
  // Every line is also printed to `echo`, unless that is null.
  Trace(const Timeline& timeline, std::FILE* echo) : timeline_(timeline), echo_(echo) {}

  template <class... Args>
  void add(fmt::format_string<Args...> format, Args&&... args) {
    add_line(fmt::format(format, std::forward<Args>(args)...));
  }
  // Only printed, so that asking for it changes nothing else.
  void add_detail(std::string_view text) const { fmt::print(echo_, "{:16}{}\n", "", text); }
  [[nodiscard]] bool wants_detail() const { return echo_ != nullptr; }

  [[nodiscard]] std::size_t last_line() const { return lines_.size(); }
  void point_at(std::size_t line) { focus_ = line; }

  // The lines around the one pointed at, and the last ones.
  [[nodiscard]] std::string excerpt() const;
  [[nodiscard]] std::uint64_t digest(std::uint64_t seed) const;

 private:
  struct Line {
    Duration time;
    std::string text;
  };

  void add_line(std::string text);
  [[nodiscard]] std::string format_line(std::size_t line) const;

  const Timeline& timeline_;
  std::FILE* echo_;
  std::vector<Line> lines_;
  std::optional<std::size_t> focus_;
};

}  // namespace patchfs::sim
