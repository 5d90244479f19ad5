// A whole tree, as a user finds it.
#pragma once

#include <map>
#include <string>
#include <string_view>

#include "volume/types.h"

namespace patchfs::sim {

using Xattrs = std::map<Bytes, Bytes>;

struct Entry {
  Stat stat;
  Bytes bytes;  // Of a file, or the target of a symlink.
  Xattrs xattrs;

  bool operator==(const Entry&) const = default;
};

// By path from the root, which is not listed itself.
using Listing = std::map<std::string, Entry>;

constexpr std::uint32_t kFileMode = 0644;
constexpr std::uint32_t kDirectoryMode = 0755;

// One line an entry, as a scenario expects them. Times and inode numbers are left out, and so are
// attributes that have their defaults.
std::string describe(const std::string& path, const Entry& entry);
std::string describe(const Listing& listing);

// In double quotes, with escapes for all but printable UTF-8.
std::string quote(std::string_view bytes);
// Quoted only if it has to be.
std::string word(std::string_view bytes);

std::string join_path(std::string_view directory, std::string_view name);
std::string_view directory_of(std::string_view path);
std::string_view name_of(std::string_view path);
// Whether `path` is `top` or lies below it.
bool is_under(std::string_view path, std::string_view top);
bool is_copy(std::string_view path);

}  // namespace patchfs::sim
