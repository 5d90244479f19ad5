#include "sim/scale.h"

#include <algorithm>

#include "sim/cluster.h"
#include "sim/violation.h"

namespace patchfs::sim {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t kNodesPerSite = 2;
constexpr std::size_t kSides = 3;
constexpr Duration kTimeApart = 10s;
constexpr int kIdleSeconds = 5;

std::size_t site_of(const Host& host) { return host.index() / kNodesPerSite; }

class Organisation {
 public:
  Organisation(std::size_t nodes, std::uint64_t seed) : random_(seed), cluster_(random_.next()) {
    cluster_.set_patience(10min);
    for (std::size_t index = 0; index < nodes; ++index) {
      cluster_.add_blank({.name = fmt::format("node{}", index),
                          .site = fmt::format("site{}", index / kNodesPerSite)});
    }
    for (const Host& from : hosts()) {
      for (const Host& to : hosts())
        cluster_.network().route(from, to).delay = site_of(from) == site_of(to) ? 200us : 40ms;
    }
    scale_.sites = site_of(hosts().back()) + 1;
  }

  Scale run() {
    assemble();
    const std::uint64_t before = bytes_per_node();
    work_apart();
    const Instant healed = cluster_.timeline().now();
    cluster_.heal();
    cluster_.sync();
    scale_.converged = cluster_.timeline().now() - healed;
    const auto is_drained = [](const Host& host) {
      return host.inspect().status().queue_patches == 0;
    };
    cluster_.run_until("every queue is empty",
                       [&] { return std::ranges::all_of(hosts(), is_drained); });
    scale_.retired = cluster_.timeline().now() - healed;
    cluster_.settle();
    const std::uint64_t after = bytes_per_node();
    scale_.work_bytes = after - before;
    cluster_.run_for(kIdleSeconds * 1s);
    scale_.idle_bytes = (bytes_per_node() - after) / kIdleSeconds;
    count_connections();
    check_trees();
    return scale_;
  }

 private:
  std::deque<Host>& hosts() { return cluster_.hosts(); }
  std::uint64_t bytes_per_node() { return cluster_.network().traffic().bytes / hosts().size(); }

  // In waves, in which each member sponsors one more.
  void assemble() {
    hosts().front().found();
    for (std::size_t members = 1;; members *= 2) {
      cluster_.run_until("the newcomers are ready", [&] {
        return std::all_of(hosts().begin(), hosts().begin() + std::min(members, hosts().size()),
                           std::mem_fn(&Host::is_ready));
      });
      if (members >= hosts().size()) break;
      for (std::size_t index = members; index < std::min(2 * members, hosts().size()); ++index) {
        cluster_.invite(hosts()[index - members], hosts()[index]);
      }
    }
    cluster_.settle();
    count_connections();
  }

  void work_apart() {
    std::vector<std::vector<Host*>> sides(kSides);
    for (Host& host : hosts()) sides[site_of(host) % kSides].push_back(&host);
    cluster_.partition(sides);
    for (Host& host : hosts()) {
      Bytes bytes(kKiB, '\0');
      random_.fill(bytes.data(), bytes.size());
      files_[host.name()] = bytes;
      PATCHFS_ASSERT(host.kernel().write_file(host.name(), bytes));
    }
    cluster_.run_for(kTimeApart);
    count_connections();
  }

  void count_connections() {
    for (const Host& host : hosts()) {
      const auto is_dialled = [](const Contact& contact) { return !contact.address.empty(); };
      const std::size_t dials = std::ranges::count_if(host.contacts(), is_dialled);
      const std::size_t peers =
          std::ranges::count_if(host.inspect().status().peers, &PeerStatus::connected);
      scale_.most_dials = std::max(scale_.most_dials, dials);
      scale_.most_peers = std::max(scale_.most_peers, peers);
    }
  }

  void check_trees() {
    const Listing first = hosts().front().kernel().list_tree().value();
    for (const auto& [name, bytes] : files_) {
      if (!first.contains(name) || first.at(name).bytes != bytes)
        throw Violation("loss", "the file of {} is lost", name);
    }
    for (Host& host : hosts()) {
      if (host.kernel().list_tree() != first)
        throw Violation("convergence", "{} shows another tree", host.name());
    }
  }

  Random random_;
  Cluster cluster_;
  std::map<std::string, Bytes> files_;
  Scale scale_;
};

}  // namespace

Scale run_scale(std::size_t nodes, std::uint64_t seed) { return Organisation(nodes, seed).run(); }

}  // namespace patchfs::sim
