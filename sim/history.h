// Every patch that was issued, and the oracles that hold nodes to it.
#pragma once

#include <array>
#include <cstdint>
#include <deque>
#include <functional>
#include <vector>

#include "sim/host.h"

namespace patchfs::sim {

constexpr std::size_t kMaxHosts = 20;  // With those that a rejoin has replaced.

// A number in each host's log, by the host's index.
using Progress = std::array<std::uint64_t, kMaxHosts>;
bool reaches(const Progress& progress, const Progress& other);

// At each step it checks that a node shows no patch without all that its author had seen, and goes
// back on none. After a crash, it checks that no lost patch had left its node.
class History final : public Observer {
 public:
  struct Issued {
    Patch patch;
    std::size_t host = 0;
    Progress seen{};

    [[nodiscard]] bool is_within(const Progress& progress) const {
      return patch.id.number <= progress[host];
    }
  };

  explicit History(const std::deque<Host>& hosts) : hosts_(hosts) {}

  void issued(Host& host, const Patch& patch) override;
  void stepped(Host& host) override;
  void restarted(Host& host) override;

  // Forgets the patches of a removed host that the volume never took, and returns them.
  std::vector<Patch> cut_log(const Host& host, std::uint64_t end);

  // For whoever else wants to know.
  std::function<void(const Issued&)> on_issue;

  [[nodiscard]] const Progress& shown(const Host& host) const { return shown_[host.index()]; }
  [[nodiscard]] std::uint64_t log_length(const Host& host) const {
    return logs_[host.index()].size();
  }
  // In queue order.
  [[nodiscard]] std::vector<const Issued*> between(const Progress& after,
                                                   const Progress& through) const;

  // The host's rows are those that sorting and folding the patches that it shows gives.
  void check_fold(const Host& host) const;

  // Of the patches that the host shows, and that are earlier than `moment`.
  [[nodiscard]] MemoryTree fold_before(const Host& host, const Stamp& moment) const;

  // Checks the fold of all patches: its tree is valid, shows the same with and without the Collect
  // patches, and passes the oracles of fates.h. Later folds start from it.
  // Requires: every patch has retired everywhere.
  void checkpoint();
  [[nodiscard]] const MemoryTree& folded() const { return folded_; }

 private:
  [[nodiscard]] Progress read_shown(const Host& host) const;

  const std::deque<Host>& hosts_;
  std::array<std::deque<Issued>, kMaxHosts> logs_;
  std::array<Progress, kMaxHosts> shown_{};
  Progress checkpoint_{};
  Stamp checkpoint_stamp_;
  MemoryTree folded_;
  MemoryTree uncollected_;
};

}  // namespace patchfs::sim
