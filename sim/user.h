// Someone who works at one host. Every call is traced, and told to the oracles.
#pragma once

#include <absl/functional/function_ref.h>

#include <map>
#include <optional>
#include <vector>

#include "sim/witness.h"

namespace patchfs::sim {

// A user reads what they are about to change or delete, since that is what the oracles judge by.
// Calls return whether they succeeded. One that fails for no good reason throws a Violation.
class User {
 public:
  User(Host& host, Witness& witness) : host_(host), witness_(witness) {}

  [[nodiscard]] Host& host() const { return host_; }
  [[nodiscard]] const Progress& shown() const { return witness_.history.shown(host_); }

  bool create(Path path, const NewFile& file);
  bool link(Path from, Path to);
  bool unlink(Path path);
  bool remove_directory(Path path);
  bool rename(Path from, Path to, RenameMode mode = RenameMode::replace);
  bool set_attributes(Path path, const NewAttributes& attributes);
  bool set_xattr(Path path, ByteView name, std::optional<ByteView> value, XattrMode mode);

  std::optional<FileId> open(Path path);
  void close(FileId file);
  void close_all() {
    while (!open_.empty()) close(open_.back());
  }
  [[nodiscard]] const std::vector<FileId>& open_files() const { return open_; }

  // Empty while bytes are being fetched.
  std::optional<Bytes> read(FileId file);
  // Checks a part of the file, and where its holes are, against the whole.
  bool read_part(FileId file, std::uint64_t offset, std::size_t length);
  bool write(FileId file, std::uint64_t offset, ByteView bytes);
  bool append(FileId file, ByteView payload);
  bool truncate(FileId file, std::uint64_t size);
  bool punch_hole(FileId file, std::uint64_t offset, std::uint64_t length);
  bool copy_range(FileId from, std::uint64_t from_offset, FileId to, std::uint64_t to_offset,
                  std::uint64_t length);

  bool fsync();
  void restarted();  // Checks that the crash took nothing that fsync had acknowledged.

  // Lists the whole tree, and has the oracles judge it. Empty while bytes are being fetched.
  std::optional<Listing> review();

  // For each such patch that its node issues.
  void note_cut_in_series(const Write& write);

 private:
  // The bytes that the last write left. Reading them back would keep writes from being joined.
  struct Written {
    FileId file{};
    Bytes bytes;
    Progress shown{};
  };

  // Writes that each began where the last had ended.
  struct Series {
    Bytes before;
    std::uint64_t offset = 0;
    Bytes bytes;
    std::optional<Ledger::Author> writer;
  };

  [[nodiscard]] Ledger::Author author() const { return {host_.index(), shown()}; }
  [[nodiscard]] std::string name_file(FileId file) const;
  [[nodiscard]] bool remembers(FileId file) const;
  std::optional<Bytes> recall(FileId file);
  // The bytes that would go with this name, if any. Fails while they are being fetched.
  Result<std::optional<Bytes>> at_stake(Path path);
  template <class Call>
  bool change_names(const std::string& what, Call call);
  bool change_bytes(FileId file, const std::string& what, ByteView record,
                    absl::FunctionRef<Result<void>(Bytes&)> call);
  bool accept(const std::string& what, const Result<void>& result, bool may_be_refused);
  void note_unreadable(const Error& error, std::string_view where);
  void note_flushed();
  void extend_series(const Bytes& before, std::uint64_t offset, ByteView bytes);

  Host& host_;
  Witness& witness_;
  std::vector<FileId> open_;
  std::optional<Written> written_;
  Series series_;
  std::map<FileId, Bytes> orphans_;  // Written after they were deleted: this node's own affair.
  std::uint64_t acknowledged_patches_ = 0;
  bool synced_since_start_ = false;
};

}  // namespace patchfs::sim
