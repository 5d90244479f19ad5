// Random work, on so few names that sites collide.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "sim/user.h"

namespace patchfs::sim {

class Workload {
 public:
  Workload(Random& random, Witness& witness);

  // Draws the names and the kinds of operation. A narrow mix reaches races that a wide one misses.
  void vary();

  // One operation, of one or more calls. False if it failed or found nothing to work on.
  // Requires: the user's host is ready.
  bool operate(User& user);

 private:
  using Operation = bool (Workload::*)();
  using Edit = absl::FunctionRef<bool(FileId, std::uint64_t size)>;
  enum class Want : std::uint8_t { regular, not_directory, directory, anything };

  bool put();
  bool save();
  bool vim();
  bool twin();
  bool poke();
  bool append();
  bool cut();
  bool punch();
  bool copy_range();
  bool read();
  bool hold();
  bool use_held();
  bool unlink();
  bool rename();
  bool exchange();
  bool link();
  bool make_special();
  bool mkdir();
  bool rmdir();
  bool remove_tree();
  bool move();
  bool set_attribute();
  bool set_xattr();
  bool handle_copy();
  bool blunder();
  bool clear_clutter();

  Kernel& kernel() { return user_->host().kernel(); }
  std::string any_directory();
  std::string any_path();
  std::optional<std::string> existing(Want want);
  NewAttributes any_attributes();
  Bytes payload();
  std::vector<Bytes> payloads();

  bool put(const std::string& path, const std::vector<Bytes>& parts);
  bool save(const std::string& path, const std::vector<Bytes>& parts);
  bool edit(Act::Kind kind, Edit change);
  bool with_file(Path path, Edit change);
  bool remove_tree(const std::string& path);
  bool rename_existing(Want want);
  // Notes what `perform` did, if it succeeds.
  bool act(Act::Kind kind, Path path, Path to, absl::FunctionRef<bool()> perform);

  Random& random_;
  Witness& witness_;
  User* user_ = nullptr;
  std::vector<Operation> mix_;
  std::vector<std::string> names_;
  std::size_t longest_payload_ = 0;
  std::uint64_t payloads_ = 0;
  bool wants_copy_ = false;
  std::vector<std::string> clutter_;  // Copies that someone has found too many.
};

}  // namespace patchfs::sim
