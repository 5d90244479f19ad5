#include "sitectl/handover.h"

#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>

#include "core/files.h"
#include "core/units.h"
#include "daemon/key_file.h"
#include "daemon/layout.h"
#include "daemon/runtime.h"
#include "daemon/succession.h"
#include "node/remover.h"
#include "node/salvage.h"
#include "sitectl/terminal.h"

namespace patchfs {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;

constexpr Duration kPatience = 60s;    // With no peer connected.
constexpr Duration kStandstill = 10s;  // After which what is awaited is not coming.

// Tells when a value has stopped changing.
template <class T>
class Stall {
 public:
  bool is_over(const T& value, Instant now) {
    if (std::exchange(last_, value) != value) changed_ = now;
    return now - changed_ > kStandstill;
  }

 private:
  std::optional<T> last_;
  Instant changed_;
};

void report_unreadable(std::string_view cause) {
  fmt::print("The old node cannot be read: {}\n", cause.substr(0, cause.find('\n')));
}

void report(const Salvage::Findings& findings) {
  const Graft::Counts& brought = findings.brought;
  fmt::print("Brought in {}, {} and {}.\n", count_of(brought.files, "file", "files"),
             count_of(brought.renames, "rename", "renames"),
             count_of(brought.deletions, "deletion", "deletions"));
  if (brought.copies > 0) {
    fmt::print("Others had changed {} too. `sitectl conflicts` lists the copies.\n",
               count_of(brought.copies, "file", "files"));
  }
  for (const Bytes& path : findings.holed)
    fmt::print("only the edits are left of: {}\n", printable(path));
  for (const Bytes& path : findings.unreadable) fmt::print("cannot read: {}\n", printable(path));
}

class Handover {
 public:
  Handover(Runtime& runtime, fs::path path, NodeId former)
      : runtime_(runtime), node_(runtime.node()), path_(std::move(path)), former_(former) {}

  // `old` is null if it cannot be read.
  Result<bool> run(Node* old, Delivery delivery) {
    PATCHFS_TRY(remove_former());
    const fs::path mark = path_ / layout::kSalvaged;
    if (!is_present(mark)) {
      const Result<bool> is_all = old == nullptr ? false : salvage(*old);
      PATCHFS_TRY(is_all);
      PATCHFS_TRY(save());
      PATCHFS_TRY(write_new_file(mark, *is_all ? kAllSalvaged : "in part\n"));
    }
    if (delivery == Delivery::left_to_daemon) return false;
    return deliver().map([&](bool is_whole) { return is_whole && is_all_salvaged(path_); });
  }

 private:
  Result<void> remove_former() {
    const std::string id = hex(make_key(former_));
    if (!node_.find_member(id)) return {};
    if (node_.self().keyless) {
      fmt::print("Remove the old node at one that holds the key: sitectl remove DIR {}\n", id);
      return {};
    }
    Result<Remover> remover = Remover::begin(node_, former_, Remover::Manner::unless_running);
    PATCHFS_TRY(remover);
    PATCHFS_TRY(until("Removing the old node",
                      [&] { return remover->advance().map([&] { return remover->is_done(); }); }));
    if (remover->phase() == Remover::Phase::spared) {
      fmt::print("Another copy of the old node is running, and stays a member under the id {}.\n",
                 id);
    }
    return {};
  }

  // What the old node had of other members would pass for unsent work, if it were still on its way.
  Result<void> catch_up(const Node& old) {
    Marks goal = old.shown();
    std::erase_if(goal, [&](Mark mark) {
      return mark.node == former_ || !node_.find_member(hex(make_key(mark.node)));
    });
    bool has_met = false;
    Stall<std::size_t> stall;
    return until("Catching up", [&]() -> Result<bool> {
      if (const std::optional<Marks> theirs = has_met ? std::nullopt : node_.shown_by_peers()) {
        for (const Mark mark : *theirs) advance(goal, mark);
        has_met = true;
      }
      const Marks shown = node_.shown();
      std::size_t reached = 0;
      for (const Mark mark : shown) reached += includes(goal, mark) ? mark.number : 0;
      const auto is_shown = [&](Mark mark) { return includes(shown, mark); };
      return has_met && (std::ranges::all_of(goal, is_shown) || stall.is_over(reached, now()));
    });
  }

  // Returns whether all could be brought in.
  Result<bool> salvage(Node& old) {
    if (!old.is_ready()) return true;
    PATCHFS_TRY(catch_up(old));
    std::optional<Salvage> salvage;
    try {
      salvage.emplace(old, node_);
    } catch (const StoreDamaged& damage) {
      report_unreadable(damage.what());
      return false;
    }
    PATCHFS_TRY(until("Bringing in unsent work",
                      [&] { return salvage->advance().map([&] { return salvage->is_done(); }); }));
    const Salvage::Findings findings = salvage->findings();
    report(findings);
    return !findings.is_partial && findings.unreadable.empty();
  }

  Result<void> save() {
    const CommitId commit = node_.flush();
    return until("Saving", [&]() -> Result<bool> {
      if (const std::optional<Error>& error = node_.commit_error()) return fail(*error);
      return node_.durable() >= commit;
    });
  }

  // Returns false if the member that took the patches goes on lacking bytes.
  Result<bool> deliver() {
    const SyncPoint point = node_.sync_point();
    std::optional<std::uint64_t> lacking;
    Stall<std::uint64_t> stall;
    PATCHFS_TRY(until("Delivering it", [&]() -> Result<bool> {
      lacking = node_.undelivered_chunks(point);
      return lacking && (*lacking == 0 || stall.is_over(*lacking, now()));
    }));
    if (lacking != 0) fmt::print("The other members lack file data. Run `sitectl verify` there.\n");
    return lacking == 0;
  }

  Result<void> until(const std::string& doing, absl::FunctionRef<Result<bool>()> work) {
    ProgressLine progress;
    progress.show(doing);
    Result<bool> done = false;
    Instant heard = now();
    PATCHFS_TRY(runtime_.work_until([&] {
      if (node_.shown_by_peers()) heard = now();
      done = work();
      if (done != false) return true;
      if (runtime_.should_stop()) done = fail(std::errc::interrupted, "interrupted");
      if (const std::optional<Token> token = node_.readmission()) done = start_over_with(*token);
      if (now() - heard > kPatience) {
        done =
            fail(std::errc::timed_out, "no member has answered for {}", format_duration(kPatience));
      }
      return !done;
    }));
    return done.map([](bool /*done*/) {});
  }

  // The new node is a cache, and has lapsed in its turn.
  [[nodiscard]] Result<bool> start_over_with(const Token& token) const {
    const fs::path file = path_.parent_path() / layout::kReadmission;
    PATCHFS_TRY(replace_file(file, to_text(token)));
    return fail(std::errc::permission_denied,
                "the new node was away too long, and needs the token in {}", printable_path(file));
  }

  [[nodiscard]] Instant now() const { return runtime_.clock().now(); }

  Runtime& runtime_;
  Node& node_;
  fs::path path_;
  NodeId former_;
};

Result<std::unique_ptr<StoredNode>> open_old(const StateDirectory& directory) {
  try {
    return StoredNode::open(directory);
  } catch (const StoreDamaged& damage) {
    return fail(Error{std::errc::io_error, damage.what()});
  }
}

[[noreturn]] void read_all_and_exit(const StateDirectory& directory) {
  close(STDERR_FILENO);
  try {
    if (const auto old = open_old(directory)) {
      (*old)->database().read_past_gaps(
          [&] { (*old)->node().tree().scan({}, {}, [](Row /*row*/) { return true; }); });
    }
  } catch (const StoreDamaged&) {
    _exit(0);  // The parent can live with that.
  }
  _exit(0);
}

}  // namespace

Result<std::unique_ptr<StoredNode>> open_warily(const StateDirectory& directory) {
  const pid_t child = fork();
  if (child < 0) return fail_errno("cannot start a process");
  if (child == 0) read_all_and_exit(directory);
  int status = 0;
  if (waitpid(child, &status, 0) == child && status == 0) return open_old(directory);
  if (WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL) {
    return fail(std::errc::not_enough_memory, "the process that read the old node was killed");
  }
  return fail(std::errc::io_error, "its database is damaged");
}

bool is_damage(const Error& error) {
  return error.code == std::errc::io_error || error.code == std::errc::no_such_file_or_directory ||
         error.code == std::errc::invalid_argument;
}

Result<NodeId> id_in(const fs::path& directory) {
  return read_key_file(directory / layout::kNodeKey).map([](const Secret& seed) {
    return Identity(seed).id();
  });
}

Result<bool> take_over(const StateDirectory& directory, const fs::path& former, Delivery delivery,
                       const Descriptor& stop_signals) {
  const Result<NodeId> id = id_in(former);
  PATCHFS_TRY(id);
  const Result<StateDirectory> locked = StateDirectory::lock(former);
  PATCHFS_TRY(locked);
  auto old = open_warily(*locked);
  const fs::path key = directory / layout::kVolumeKey;
  if (!old && !read_key_file(former / layout::kVolumeKey) && is_present(key)) {
    fs::copy_file(key, former / layout::kVolumeKey, fs::copy_options::overwrite_existing);
    old = open_warily(*locked);
  }
  if (!old) {
    if (!is_damage(old.error())) return fail(old.error());
    report_unreadable(old.error().what);
  }
  const Result<std::unique_ptr<Runtime>> runtime = Runtime::open(directory, stop_signals);
  PATCHFS_TRY(runtime);
  Result<bool> is_done_with =
      Handover(**runtime, former, *id).run(old ? &(*old)->node() : nullptr, delivery);
  PATCHFS_TRY((*runtime)->stop());
  return is_done_with;
}

}  // namespace patchfs
