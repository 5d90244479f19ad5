#include "sim/listing.h"

#include <sys/stat.h>

#include "core/units.h"

namespace patchfs::sim {

std::string quote(std::string_view bytes) {
  std::string text = "\"";
  for (const char letter : printable(bytes)) {
    if (letter == '"') text += '\\';
    text += letter;
  }
  return text + '"';
}

std::string word(std::string_view bytes) {
  std::string text = quote(bytes);
  const bool is_plain = !bytes.empty() && text.size() == bytes.size() + 2 &&
                        bytes.find_first_of(" #") == std::string_view::npos;
  return is_plain ? std::string(bytes) : text;
}

std::string describe(const std::string& path, const Entry& entry) {
  const Stat& stat = entry.stat;
  const bool is_directory = S_ISDIR(stat.mode);
  std::string line = word(is_directory ? path + '/' : path);
  if (S_ISLNK(stat.mode)) {
    line += " -> " + quote(entry.bytes);
  } else if (S_ISREG(stat.mode)) {
    line += ' ' + quote(entry.bytes);
  } else if (!is_directory) {
    line += fmt::format(" type={:o} device={}", stat.mode & S_IFMT, stat.device);
  }
  const std::uint32_t permissions = stat.mode & ALLPERMS;
  if (!S_ISLNK(stat.mode) && permissions != (is_directory ? kDirectoryMode : kFileMode)) {
    line += fmt::format(" mode={:o}", permissions);
  }
  if (stat.uid != 0) line += fmt::format(" owner={}", stat.uid);
  if (stat.gid != 0) line += fmt::format(" group={}", stat.gid);
  if (!is_directory && stat.links != 1) line += fmt::format(" links={}", stat.links);
  for (const auto& [name, value] : entry.xattrs) {
    line += fmt::format(" xattr {} {}", word(name), quote(value));
  }
  return line;
}

std::string describe(const Listing& listing) {
  std::string text;
  for (const auto& [path, entry] : listing) text += describe(path, entry) + '\n';
  return text;
}

std::string join_path(std::string_view directory, std::string_view name) {
  return directory.empty() ? std::string(name) : fmt::format("{}/{}", directory, name);
}

std::string_view directory_of(std::string_view path) {
  const std::size_t slash = path.rfind('/');
  return path.substr(0, slash == std::string_view::npos ? 0 : slash);
}

std::string_view name_of(std::string_view path) { return path.substr(path.rfind('/') + 1); }

bool is_under(std::string_view path, std::string_view top) {
  return path.starts_with(top) && (path.size() == top.size() || path[top.size()] == '/');
}

bool is_copy(std::string_view path) {
  return name_of(path).find(".conflict-") != std::string_view::npos;
}

}  // namespace patchfs::sim
