// What sitectl shows a person.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace patchfs {

// One line on stderr that is rewritten in place and gone in the end. Silent but at a terminal.
class ProgressLine {
 public:
  ProgressLine() = default;
  ProgressLine(const ProgressLine&) = delete;
  ProgressLine& operator=(const ProgressLine&) = delete;
  ~ProgressLine() { show(""); }

  void show(std::string text);
  void show(const std::string& text, std::uint64_t done, std::uint64_t total);  // After a bar.

 private:
  std::string shown_;
};

// "1 patch", "18,204 patches".
std::string count_of(std::uint64_t count, std::string_view one, std::string_view many);

// Escaped, and quoted if a shell would take it for more than one word.
std::string shell_word(const std::string& name);

// "lima", "lima and pune", "kyiv, lima and pune"; escaped.
std::string list_of(const std::vector<std::string>& names);

}  // namespace patchfs
