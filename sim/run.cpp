#include "sim/run.h"

#include <algorithm>

#include "sim/caches.h"
#include "sim/churn.h"
#include "sim/lockers.h"
#include "sim/pasts.h"
#include "sim/patch_text.h"
#include "sim/rows.h"
#include "sim/violation.h"
#include "sim/workload.h"

namespace patchfs::sim {
namespace {

using namespace std::chrono_literals;

constexpr std::array kSiteNames{"oslo", "lima", "pune", "kyiv", "rome", "baku", "suva"};

// Each value is as shipped, small, or the least that works.
Tuning any_tuning(Random& random) {
  Tuning tuning;
  const auto shrink = [&]<class T>(T& value, std::type_identity_t<T> small,
                                   std::type_identity_t<T> least) {
    value = random.one_of<T>({value, value, small, small, least});
  };
  shrink(tuning.buffer_bytes, 64 * kKiB, 2 * kKiB);
  shrink(tuning.commit_delay, 20ms, 0ms);
  shrink(tuning.max_commit_delay, 40ms, 20ms);
  shrink(tuning.collect_delay, 300ms, 20ms);
  shrink(tuning.graves_per_patch, 4, 1);
  shrink(tuning.thinning_age, 3s, 500ms);
  shrink(tuning.chunks.segment_bytes, 4 * kKiB, 200);
  shrink(tuning.chunks.cache_bytes, 2 * kKiB, 0);
  shrink(tuning.queue.batch_bytes, 1 * kKiB, 1);
  shrink(tuning.queue.batch_data_bytes, 300, 1);
  shrink(tuning.queue.admit_patches, 10, 1);
  shrink(tuning.queue.slice_patches, 7, 1);
  shrink(tuning.sync.window_bytes, 64 * kKiB, 8 * kKiB);
  shrink(tuning.sync.piece_bytes, 2 * kKiB, 200);
  shrink(tuning.sync.copy_bytes, 2 * kKiB, 200);
  shrink(tuning.sync.fetch_chunks, 8, 1);
  shrink(tuning.sync.promise_delay, 100ms, 20ms);
  shrink(tuning.sync.max_dials, 3, 2);
  tuning.sync.far_dials = std::min(tuning.sync.far_dials, tuning.sync.max_dials / 2);
  shrink(tuning.volume.chunk_bytes, 256, 64);
  shrink(tuning.volume.tiny_bytes, 8, 0);
  shrink(tuning.volume.join_bytes, 200, 8);
  shrink(tuning.volume.join_delay, 10ms, 0ms);
  shrink(tuning.volume.join_runs, 3, 1);
  shrink(tuning.volume.compare_bytes, 256, 16);
  shrink(tuning.volume.token_tenure, 5ms, 1ms);
  // A calm must not end before the tokens have returned.
  tuning.volume.token_idleness = random.one_of<Duration>({200ms, 20ms});
  return tuning;
}

class Run {
 public:
  Run(std::uint64_t seed, std::FILE* echo)
      : seed_(seed),
        random_(seed),
        cluster_(random_.next()),
        witness_{Trace(cluster_.timeline(), echo), History(cluster_.hosts())},
        workload_(random_, witness_),
        caches_(random_, cluster_, witness_),
        lockers_(random_, cluster_, witness_),
        pasts_(random_, cluster_, witness_) {}

  Report perform() {
    try {
      assemble();
      const std::uint64_t storms = random_.between(1, 4);
      for (std::uint64_t storm = 1; storm <= storms; ++storm) {
        rage(kMinOperations * storm / storms);
        calm(storm == storms);
      }
    } catch (const tl::bad_expected_access<Error>& refusal) {
      report_.failure = describe_failure("posix: a file that is open or was just found gives: " +
                                         std::make_error_code(refusal.error().code).message());
    } catch (const std::exception& error) {
      report_.failure = describe_failure(error.what());
    }
    return finish();
  }

  [[nodiscard]] std::string describe_failure(std::string_view cause) const {
    return fmt::format(
        "seed {0} fails\n{1}{2}\nFor the whole trace: patchfs-sim run --seed {0} --trace\n", seed_,
        witness_.trace.excerpt(), cause);
  }

 private:
  std::deque<Host>& hosts() { return cluster_.hosts(); }

  void assemble() {
    cluster_.observe(&witness_.history);
    witness_.history.on_issue = [this](const History::Issued& issued) { note(issued); };
    if (random_.one_in(6)) {
      witness_.model.emplace();
      witness_.coverage.add(Event::sequential_run);
    }
    // Large clusters cost the most and tell little more, so they are rarer.
    report_.nodes = random_.one_of({2, 2, 2, 2, 3, 3, 3, 3, 3, 4, 4, 4, 5, 5, 6, 7});
    const Tuning shared = any_tuning(random_);
    for (std::size_t index = 0; index < report_.nodes; ++index) add_host(index, shared);
    witness_.trace.add("{} nodes{}", report_.nodes, witness_.model ? ", one at a time" : "");
    faults_.emplace(random_, cluster_, users_, witness_, sponsors_);
    churn_.emplace(random_, cluster_, users_, witness_, *faults_, sponsors_);

    hosts()[0].found();
    cluster_.run_until("the founder is ready", [&] { return hosts()[0].is_ready(); });
    hosts()[0].node().set({.history_seconds = 0});
    users_[0].fsync();
    admit(random_.one_in(2) ? report_.nodes : random_.between(1, report_.nodes));
  }

  void add_host(std::size_t index, const Tuning& shared) {
    std::size_t sponsor = index == 0 ? 0 : random_.below(index);
    while (sponsor != 0 && (!hosts()[sponsor].options().listens ||
                            hosts()[sponsor].options().role() != Role::server))
      --sponsor;
    sponsors_.push_back(sponsor);
    const bool is_cache = index > 0 && random_.one_in(4);
    Host& host = cluster_.add_blank({
        .name = kSiteNames.at(index),
        .site = kSiteNames.at(index > 0 && random_.one_in(4) ? random_.below(index) : index),
        .listens = index == 0 || !random_.one_in(5),
        .keyless = index > 1 && !is_cache && random_.one_in(5),
        .cache_bytes = is_cache ? std::optional(random_.one_of(
                                      {1 * kKiB, 2 * kKiB, 4 * kKiB, 16 * kKiB, 1 * kMiB}))
                                : std::nullopt,
        .tuning = random_.one_in(3) ? any_tuning(random_) : shared,
        .commit_time = random_.one_of<Duration>({1ms, 10ms, 60ms}),
        .withdraw_time = random_.one_of<Duration>({100us, 5ms, 50ms}),
    });
    users_.emplace_back(host, witness_);
    HostOptions& options = host.options();
    // A read needs all its chunks at once, so they must fit somewhere.
    if (is_cache) options.tuning.chunks.cache_bytes = ChunkTuning().cache_bytes;
    if (options.site != options.name) witness_.coverage.add(Event::shared_site);
    if (options.keyless) witness_.coverage.add(Event::keyless_server);
    if (options.tuning.sync.max_dials + 1 < report_.nodes)
      witness_.coverage.add(Event::few_neighbours);
  }

  void note(const History::Issued& issued) {
    const Patch& patch = issued.patch;
    ++report_.patches;
    if (witness_.trace.wants_detail()) witness_.trace.add_detail(describe(patch));
    if (std::holds_alternative<Tidy>(patch.change)) witness_.coverage.add_row(7);
    if (const auto* write = std::get_if<Write>(&patch.change)) {
      if (write->scattered) witness_.coverage.add(Event::scattered_write);
      if (write->then) witness_.coverage.add(Event::write_with_attributes);
      if (issued.host < users_.size()) users_[issued.host].note_cut_in_series(*write);
    }

    if (patch.stamp.epoch > epoch_) witness_.coverage.add(Event::new_epoch);
    epoch_ = std::max(epoch_, patch.stamp.epoch);
    // Any other patch takes with it, or follows, the write that was held back.
    std::holds_alternative<Collect>(patch.change)
        ? witness_.coverage.add(Event::collection)
        : witness_.ledger.flushed(issued.host, patch.id.number);
  }

  static bool is_blank(const Host& host) {
    return !host.is_member() && !host.is_copy() && !host.is_shut_down();
  }

  bool invite(Host& newcomer) {
    if (!is_blank(newcomer) || newcomer.is_knocking()) return false;
    const std::string& refusal = newcomer.refusal();
    if (!refusal.empty() && refusal.find("expired") == std::string::npos &&
        refusal.find("removed") == std::string::npos) {
      throw Violation("join", "{} is refused: {}", newcomer.name(), refusal);
    }
    std::size_t& index = sponsors_[newcomer.index()];
    if (const Host& old = hosts()[index];
        old.is_shut_down() || (old.is_ready() && !old.inspect().check_standing()))
      index = 0;
    Host& sponsor = hosts()[index];
    if (!sponsor.is_ready()) return false;
    witness_.trace.add("{} invites {}", sponsor.name(), newcomer.name());
    cluster_.invite(sponsor, newcomer);
    return newcomer.is_knocking();
  }

  // Sees through the joins that are under way, and those of the first `count` hosts.
  void admit(std::size_t count) {
    for (Host& host : hosts()) {
      do {
        if (host.index() < count) invite(host);
        cluster_.run_until(host.name() + " is ready", [&] {
          return host.is_member() ? host.is_ready() : !host.is_knocking();
        });
      } while (host.index() < count && is_blank(host));
    }
  }

  // Lets the next user act only on all that came before.
  User& hand_over(User& user) {
    if (&user == last_user_ && user.host().is_ready()) return user;
    faults_->mend();
    admit(0);
    cluster_.sync();
    return *(last_user_ = &user);
  }

  User& next_user() {
    User& any = users_[random_.below(users_.size())];
    if (!witness_.model) return any;
    const bool can_work = any.host().is_member() && !any.host().options().keyless;
    return hand_over(last_user_ && !(can_work && random_.one_in(6)) ? *last_user_
                     : can_work                                     ? any
                                                                    : users_[0]);
  }

  void rage(std::uint64_t until_operations) {
    workload_.vary();
    faults_->vary();
    churn_->vary();
    pasts_.vary();
    const bool locks = random_.one_in(2);
    const Duration pause = random_.one_of<Duration>({2ms, 10ms, 30ms, 100ms});
    while (report_.operations < until_operations) {
      faults_->tick();
      churn_->tick();
      pasts_.tick();
      if (locks) lockers_.tick();
      if (random_.one_in(8) && invite(hosts()[random_.below(hosts().size())])) {
        witness_.coverage.add(Event::late_join);
      }
      work(next_user());
      cluster_.run_for(random_.up_to(random_.one_in(60) ? 2s : pause));
    }
  }

  void work(User& user) {
    Host& host = user.host();
    for (std::uint64_t left = random_.between(1, 7); left > 0; --left) {
      if (!host.is_mounted() || host.is_copy() || host.inspect().is_congested()) return;
      report_.operations += workload_.operate(user) ? 1 : 0;
      if (random_.one_in(4)) cluster_.run_for(random_.up_to(1ms));
    }
    if (random_.one_in(witness_.model ? 4 : 40)) user.review();
    if (random_.one_in(80)) check_fold(host);
    // What a removed cache shows may be collected, and damage may take the only copy for a time.
    if (host.options().cache_bytes && !churn_->is_under_way() && damaged_ == nullptr &&
        random_.one_in(4))
      caches_.check_custody(host);
  }

  void check_fold(Host& host) const {
    host.node().flush();
    witness_.history.check_fold(host);
  }

  void calm(bool is_last) {
    witness_.trace.add("calm");
    lockers_.release_all();
    faults_->mend();
    if (!witness_.model && random_.one_in(4)) churn_->strand_cache([&](User& user) { work(user); });
    for (User& user : users_) {
      // A cache may hold retirement back for a deleted file that it has open.
      if (user.host().is_mounted() && user.host().options().cache_bytes) user.close_all();
    }
    churn_->resolve();
    admit(is_last ? hosts().size() : 0);
    for (User& user : users_) {
      if (!user.host().is_mounted()) continue;
      // Other nodes do not keep the bytes of a deleted file for one that has it open.
      const bool closes_all = is_last || &user.host() == damaged_;
      while (!user.open_files().empty() && (closes_all || random_.one_in(3))) {
        user.close(user.open_files().back());
      }
    }
    pasts_.wind_down(is_last);
    if (random_.one_in(3)) lockers_.check_all_can_lock();
    cluster_.settle();
    if (Host* host = std::exchange(damaged_, nullptr); host && host->is_ready()) repair(*host);
    judge(is_last);
    witness_.coverage.add_races(std::exchange(witness_.acts, {}));
    for (Host& host : hosts()) {
      if (!is_last && host.is_mounted() && host.options().cache_bytes) caches_.change_pins(host);
    }
    if (!is_last && !churn_->start_backup() && random_.one_in(2)) damage();
  }

  void damage() {
    User& user = users_[random_.below(users_.size())];
    const auto is_other_server = [&](Host& host) {
      return &host != &user.host() && host.is_ready() && !host.options().cache_bytes;
    };
    if (!user.host().is_ready() || std::ranges::none_of(hosts(), is_other_server)) return;
    user.close_all();
    if (faults_->damage(user.host())) damaged_ = &user.host();
  }

  // As `sitectl verify` would: what no read has met yet is found now.
  void repair(Host& host) {
    const std::uint64_t found = host.node().chunks().check(std::nullopt, SIZE_MAX).damaged;
    cluster_.settle();
    // A cache fetches only what it needs.
    if (!host.options().cache_bytes &&
        host.node().chunks().check(std::nullopt, SIZE_MAX).damaged != 0) {
      throw Violation("repair", "{} still has damaged chunks", host.name());
    }
    witness_.coverage.add(Event::chunk_repaired, found);
  }

  void judge(bool is_last) {
    witness_.history.checkpoint();
    check_nothing_dead(witness_.history.folded());
    std::optional<Listing> first;
    for (User& user : users_) {
      Host& host = user.host();
      if (!host.is_ready()) continue;
      witness_.history.check_fold(host);
      check_drained(host);
      pasts_.judge(host);
      if (host.options().cache_bytes) caches_.judge(host);
      if (!host.is_mounted() || (first && !is_last)) continue;
      host.set_read_patience(host.options().cache_bytes ? 10s : 0s);
      const std::optional<Listing> listing = user.review();
      host.set_read_patience({});
      if (!listing) throw Violation("repair", "{} lacks bytes after the calm", host.name());
      if (first && *first != *listing) {
        throw Violation("convergence", "{} and {} show different trees", hosts()[0].name(),
                        host.name());
      }
      first = listing;
    }
    if (is_last) check_no_twins(*first);
  }

  // Requires: no file is open.
  void check_no_twins(const Listing& listing) {
    for (const Conflict& conflict : hosts()[0].node().volume().conflicts()) {
      const Entry& copy = listing.at(conflict.copy);
      if (conflict.winner_site.empty() || !S_ISREG(copy.stat.mode) || copy.stat.links > 1) continue;
      const Entry& winner = listing.at(conflict.winner);
      if (S_ISREG(winner.stat.mode) && winner.bytes == copy.bytes) {
        throw Violation("twins", "{} has the bytes of its winner", word(conflict.copy));
      }
    }
  }

  void check_drained(Host& host) {
    if (!host.fsync() && !host.fsync())
      throw Violation("progress", "{} cannot commit", host.name());
    for (const Table table :
         {Table::overlay, Table::readers, Table::queue, Table::patches, Table::seals}) {
      if (host.disk().first(table, {}, {})) {
        throw Violation("collection", "{} keeps rows in table {}", host.name(), index_of(table));
      }
    }
    // A report that comes very late can alarm a node, until the next.
    const auto has_problem = [](const PeerStatus& peer) { return !peer.problem.empty(); };
    if (std::ranges::any_of(host.inspect().status().peers, has_problem))
      cluster_.run_for(2 * SyncTuning().heartbeat);
    for (const PeerStatus& peer : host.inspect().status().peers) {
      if (peer.agrees == false || !peer.problem.empty()) {
        throw Violation("convergence", "{} disagrees with {} {}", host.name(), peer.member.name,
                        peer.problem);
      }
    }
  }

  Report finish() {
    const Network::Traffic& traffic = cluster_.network().traffic();
    Coverage& coverage = witness_.coverage;
    coverage.add(Event::lost_frame, traffic.lost);
    coverage.add(Event::reordered_frame, traffic.reordered);
    for (const Host& host : hosts()) {
      coverage.add(Event::cut_commit, host.counts().cut_commits);
      coverage.add(Event::failed_commit, host.counts().failed_commits);
      coverage.add(Event::withdrawal, host.counts().withdrawals);
    }
    report_.coverage = coverage;
    report_.digest = witness_.trace.digest(traffic.digest);
    return std::move(report_);
  }

  std::uint64_t seed_;
  Random random_;
  Cluster cluster_;
  Witness witness_;
  std::deque<User> users_;
  std::vector<std::size_t> sponsors_;
  Workload workload_;
  Caches caches_;
  Lockers lockers_;
  Pasts pasts_;
  std::optional<Faults> faults_;
  std::optional<Churn> churn_;
  User* last_user_ = nullptr;
  Host* damaged_ = nullptr;
  std::uint32_t epoch_ = 0;
  Report report_;
};

// A signal handler has no other way to it.
const Run* current_run = nullptr;

}  // namespace

Report run(std::uint64_t seed, std::FILE* echo) {
  Run this_run(seed, echo);
  current_run = &this_run;
  Report report = this_run.perform();
  current_run = nullptr;
  return report;
}

std::optional<std::string> describe_current_run(std::string_view cause) {
  if (!current_run) return std::nullopt;
  return current_run->describe_failure(cause);
}

}  // namespace patchfs::sim
