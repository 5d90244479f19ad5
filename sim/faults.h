// Random faults of the network, the machines, their disks and their clocks.
#pragma once

#include <functional>
#include <vector>

#include "sim/cluster.h"
#include "sim/user.h"

namespace patchfs::sim {

// Faults begin and end only in `tick` and `mend`, never in the middle of a user's operation.
class Faults {
 public:
  // `sponsors` gives for each host the one that it joins through, which it can always reach in
  // calm.
  Faults(Random& random, Cluster& cluster, std::deque<User>& users, Witness& witness,
         const std::vector<std::size_t>& sponsors);

  // Draws which kinds of fault there are, and how many. Few kinds at a time get each of them
  // deeper.
  void vary();
  void tick();
  // Ends every fault but wrong clocks.
  void mend();
  // From now on every pair can reach each other in calm, since any host may leave.
  void connect_all();

  // Requires: some other host holds every chunk that this one does. Returns whether it did harm.
  bool damage(Host& host);

 private:
  using Strike = void (Faults::*)();
  struct Mend {
    std::uint64_t tick = 0;
    std::function<void()> action;
  };

  void partition();
  void partition_one_way();
  void flap();
  void cut();
  void lose_frames();
  void delay();
  void crash();
  void fail_commit();
  void fill_disk();
  void skew_clock();

  Host& any_host();
  std::pair<Host*, Host*> any_pair();
  // Blocks nest, so that the end of one fault does not end another.
  void block(const Host& from, const Host& to, int change);
  void flap(Host* one, Host* other, std::uint64_t times);
  void later(std::function<void()> action);

  Random& random_;
  Cluster& cluster_;
  std::deque<User>& users_;
  Witness& witness_;
  std::vector<Strike> strikes_;
  std::uint64_t one_in_ = 1;
  std::uint64_t longest_ticks_ = 1;
  std::uint64_t ticks_ = 0;
  std::vector<Mend> mends_;
  std::vector<std::pair<const Host*, const Host*>> strangers_;
  std::array<std::array<int, kMaxHosts>, kMaxHosts> blocks_{};
};

}  // namespace patchfs::sim
