#include "sitectl/terminal.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_replace.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>

#include "core/units.h"

namespace patchfs {

void ProgressLine::show(std::string text) {
  if (text == shown_ || isatty(STDERR_FILENO) == 0) return;
  shown_ = std::move(text);
  // Erases the line, and keeps the new text from wrapping onto another.
  std::fprintf(stderr, "\r\033[K\033[?7l%s\033[?7h", shown_.c_str());
}

void ProgressLine::show(const std::string& text, std::uint64_t done, std::uint64_t total) {
  constexpr std::uint64_t kCells = 20;
  const std::uint64_t percent = total == 0 ? 0 : 100 * std::min(done, total) / total;
  show(fmt::format("[{:<{}}] {:3}% {}", std::string(percent * kCells / 100, '#'), kCells, percent,
                   text));
}

std::string count_of(std::uint64_t count, std::string_view one, std::string_view many) {
  return fmt::format("{} {}", format_count(count), count == 1 ? one : many);
}

std::string shell_word(const std::string& name) {
  const auto is_plain = [](char letter) {
    return absl::ascii_isalnum(letter) || absl::StrContains("._-/", letter);
  };
  if (std::ranges::all_of(name, is_plain)) return name;
  return "'" + absl::StrReplaceAll(printable(name), {{"'", R"('\'')"}}) + "'";
}

std::string list_of(const std::vector<std::string>& names) {
  std::string text;
  for (std::size_t i = 0; i < names.size(); ++i) {
    if (i > 0) text += i + 1 == names.size() ? " and " : ", ";
    text += printable(names[i]);
  }
  return text;
}

}  // namespace patchfs
