#include "sim/trace.h"

#include "crypto/hash.h"

namespace patchfs::sim {

void Trace::add_line(std::string text) {
  lines_.push_back({timeline_.elapsed(), std::move(text)});
  if (echo_) fmt::print(echo_, "{}", format_line(last_line()));
}

std::string Trace::format_line(std::size_t line) const {
  const auto& [time, text] = lines_[line - 1];
  return fmt::format("{}{:4} {:7.3f}s {}\n", line == focus_ ? '>' : ' ', line,
                     std::chrono::duration<double>(time).count(), text);
}

std::string Trace::excerpt() const {
  constexpr std::size_t kReach = 8;
  const std::size_t tail = focus_ ? kReach : 3 * kReach;
  std::string text;
  bool is_skipping = false;
  for (std::size_t line = 1; line <= last_line(); ++line) {
    const bool is_near = focus_ && line + kReach >= *focus_ && line <= *focus_ + kReach;
    const bool is_shown = is_near || line + tail > last_line();
    if (is_shown) text += format_line(line);
    if (!is_shown && !is_skipping) text += "  ...\n";
    is_skipping = !is_shown;
  }
  return text;
}

std::uint64_t Trace::digest(std::uint64_t seed) const {
  for (const Line& line : lines_) seed = checksum(line.text, seed + line.time.count());
  return seed;
}

}  // namespace patchfs::sim
