// One local POSIX filesystem, as simple as it can be: what a volume must equal when no two sites
// act at once. Its calls are those of Kernel.
#pragma once

#include <map>
#include <memory>
#include <optional>

#include "sim/kernel.h"

namespace patchfs::sim {

class Model {
 public:
  Model();

  Result<void> create(Path path, const NewFile& file);
  Result<void> link(Path from, Path to);
  Result<void> unlink(Path path);
  Result<void> remove_directory(Path path);
  Result<void> rename(Path from, Path to, RenameMode mode);
  Result<void> set_attributes(Path path, const NewAttributes& attributes);
  Result<void> set_xattr(Path path, ByteView name, std::optional<ByteView> value, XattrMode mode);

  using Handle = std::pair<std::size_t, FileId>;  // A host, and a file that it has open.
  Result<void> open(Path path, Handle handle);
  [[nodiscard]] const Bytes& bytes(Handle handle) const { return open_.at(handle)->bytes; }
  void set_bytes(Handle handle, Bytes bytes);

  // Throws a Violation if it differs.
  void check(const Listing& listing) const;

 private:
  struct File {
    Stat stat;  // Its times mean nothing.
    Bytes bytes;
    Xattrs xattrs;
    std::optional<Time> atime;  // Known while they are as a user set them.
    std::optional<Time> mtime;
    std::map<Bytes, std::shared_ptr<File>, std::less<>> entries;
  };
  struct Name {
    File* directory = nullptr;
    Bytes name;
    std::shared_ptr<File> file;  // Null if there is none.

    void set(const std::shared_ptr<File>& to) const;
  };

  [[nodiscard]] Result<Name> locate(Path path) const;
  [[nodiscard]] Result<std::shared_ptr<File>> find(Path path) const;
  // Returns how many entries it found.
  static std::size_t check(const Listing& listing, const std::string& path, const File& directory);

  std::shared_ptr<File> root_;
  std::map<Handle, std::shared_ptr<File>> open_;
};

}  // namespace patchfs::sim
