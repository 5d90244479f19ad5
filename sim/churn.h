// Random changes of membership: removals, restored backups and clones, and the rejoins after them.
#pragma once

#include <optional>
#include <vector>

#include "sim/cluster.h"
#include "sim/faults.h"
#include "sim/user.h"

namespace patchfs::sim {

// The founder is never removed, so what it shows says who is a member.
class Churn {
 public:
  // `sponsors` gives for each host the one that last invited it.
  Churn(Random& random, Cluster& cluster, std::deque<User>& users, Witness& witness, Faults& faults,
        std::vector<std::size_t>& sponsors)
      : random_(random),
        cluster_(cluster),
        users_(users),
        witness_(witness),
        faults_(faults),
        sponsors_(sponsors) {}

  void vary();  // Before a storm.
  void tick();
  // At the start of a calm. Sees the removals through, checks that whoever is out has been told,
  // and has them rejoin.
  void resolve();
  [[nodiscard]] bool is_under_way() const { return is_needed_; }
  // Cuts a cache off until it is removed for its absence, if there is one. Requires: no faults.
  void strand_cache(absl::FunctionRef<void(User&)> work);
  // At the end of a calm, starts a backup that the storm took, if any. Returns whether it did.
  bool start_backup();

 private:
  struct Backup {
    Host* host = nullptr;
    Disk disk;
  };

  void remove();
  void write_in_the_past(Host& copy);
  std::vector<Host*> await_removals();
  [[nodiscard]] bool is_out(const Host& host, const Status& roster) const;
  void rejoin(Host& old);
  void check_nothing_revived(const Listing& before, const Listing& after) const;
  Host& founder() { return cluster_.hosts().front(); }
  Host& any_but_founder();
  void adopt(Host& host);

  Random& random_;
  Cluster& cluster_;
  std::deque<User>& users_;
  Witness& witness_;
  Faults& faults_;
  std::vector<std::size_t>& sponsors_;
  std::uint64_t removals_left_ = 0;
  bool takes_backup_ = false;
  std::optional<Backup> backup_;
  std::vector<Host*> gone_;                              // Shut down, and still members.
  std::map<std::size_t, std::optional<Token>> tickets_;  // Of lapsed caches.
  bool is_needed_ = false;
  bool has_unsent_names_ = false;
};

}  // namespace patchfs::sim
