#include "sim/host.h"

#include <algorithm>

#include "queue/membership.h"
#include "sim/violation.h"

namespace patchfs::sim {
namespace {

using namespace std::chrono_literals;

// So that time passes, and other events get their turn, while a node has much to do.
constexpr Duration kStepTime = 20us;
constexpr Duration kKnockInterval = 200ms;
constexpr Duration kKnockPatience = 20s;
constexpr Duration kFsyncPatience = 60s;

}  // namespace

Host::Host(World& world, std::size_t index, HostOptions options)
    : world_(world),
      index_(index),
      options_(std::move(options)),
      identity_(random_secret()),
      wall_runs_since_(world.timeline.now() - world.timeline.elapsed()) {
  world_.network.attach(*this);
}

Member Host::member() const {
  return {identity_.signing_key(), identity_.transport().public_key, name(),
          options_.site.empty() ? name() : options_.site, options_.listens ? name() + ":1" : ""};
}

const PublicKey& Host::transport_key() const {
  return knocking_as_ ? *knocking_as_ : identity_.transport().public_key;
}

Time Host::wall() const {
  const Duration run = wall_runs_since_ ? now() - *wall_runs_since_ : Duration{};
  const std::int64_t nanoseconds = wall_.nanoseconds + run.count();
  return {wall_.seconds + nanoseconds / std::nano::den,
          static_cast<std::uint32_t>(nanoseconds % std::nano::den)};
}

void Host::set_wall(Time time, bool runs) {
  wall_ = time;
  wall_runs_since_ = runs ? std::optional(now()) : std::nullopt;
}

void Host::found() {
  key_.emplace(random_secret());
  start();
}

void Host::knock_with(const Token& token, std::optional<NodeId> replaces,
                      std::optional<NodeId> founder) {
  Member self = member();
  if (token.volume_key) {
    key_.emplace(*token.volume_key);
    self.warrant = Identity(token.secret).sign(warrant_text(self));
  }
  knock_ = knock(self, replaces, founder);
  knocking_as_ = token.transport().public_key;
  contacts_ = token.sponsors;
  refusal_.clear();
  knocks_end_ = now() + kKnockPatience;
  knock_again();
}

void Host::stop_knocking() {
  knocking_as_.reset();
  contacts_.clear();
}

// As `sitectl join` leaves nothing behind.
void Host::give_up() {
  stop_knocking();
  identity_ = Identity(random_secret());
}

void Host::start_as_copy(const Host& original, const Disk& backup) {
  identity_ = original.identity_;
  key_ = original.key_;
  disk_ = backup;
  disk_.restart();
  disk_.set_room(Disk::Room::plenty);
  is_copy_ = true;
  start();
}

void Host::knock_again() {
  if (!knocking_as_) return;
  if (now() > knocks_end_) return give_up();
  for (const Contact& sponsor : contacts_)
    world_.network.send(*this, {sponsor.key, Lane::urgent, knock_});
  world_.timeline.after(kKnockInterval, [this] { knock_again(); });
}

void Host::deliver(const Frame& frame) {
  if (is_up()) {
    node().receive(frame);
    return;
  }
  const Result<Welcome> welcome = read_answer(frame.bytes);
  if (!welcome) {
    refusal_ = welcome.error().what;
    return give_up();
  }
  stop_knocking();
  if (options_.keyless && welcome->volume_key)
    throw Violation("join", "{} is given the key", name());
  welcome_ = *welcome;
  if (welcome->volume_key) key_.emplace(*welcome->volume_key);
  start();
}

std::unique_ptr<Node> Host::open() {
  const auto on_issue = [this](const Patch& patch) {
    if (observer()) observer()->issued(*this, patch);
  };
  // So that what it prepares has the longest time to go stale.
  const auto run_at_once = [](const std::function<void()>& task) { task(); };
  return std::make_unique<Node>(Environment{identity_, key_ ? &*key_ : nullptr, *this, disk_, disk_,
                                            world_.random.next(), options_.tuning, on_issue,
                                            options_.cache_bytes.value_or(0), run_at_once});
}

void Host::start() {
  is_admitted_ = true;
  node_ = open();
  if (disk_.is_blank()) welcome_ ? node_->join(*welcome_) : node_->found(member(), 0, 0);
  step_at(now());
}

void Host::shut_down() {
  if (is_up()) crash(Crash::kill);
  stop_knocking();
  is_shut_down_ = true;
}

Node& Host::former() {
  if (!former_) former_ = open();
  return *former_;
}

Result<void> Host::remove(NodeId member, Remover::Manner manner) {
  return Remover::begin(node(), member, manner).map([&](const Remover& remover) {
    remover_.emplace(remover);
  });
}

Result<void> Host::pin(Path path, Pinner::Term term) {
  Result<Pinner> pinner = Pinner::begin(node(), path, term);
  PATCHFS_TRY(pinner);
  for (const Instant began = now(); pinner->phase() != Pinner::Phase::done;) {
    if (now() - began > kFsyncPatience)
      throw Violation("progress", "a pin at {} does not end", name());
    PATCHFS_TRY(pinner->advance());
    step_at(now());
    std::ignore = world_.timeline.run_until([] { return false; }, 5ms);
  }
  return {};
}

void Host::advance_removal() {
  const Remover::Phase before = remover_->phase();
  removal_ = remover_->advance().map([&] { return remover_->phase(); });
  if (removal_ != before) step_at(now() + kStepTime);
  if (!removal_ || remover_->is_done()) remover_.reset();
}

void Host::crash(Crash how) {
  if (commit_) {
    disk_.stop_after(world_.random.below(5));
    std::ignore = std::exchange(commit_, {})->run();
  }
  if (disk_.restart()) ++counts_.cut_commits;
  is_ready_ = false;
  remover_.reset();
  kernel_.reset();
  node_.reset();
  if (how == Crash::power_loss) disk_.lose_power(world_.random.next());
  ++crashes_;
  contacts_.clear();
  committing_ = false;
  next_step_ = Instant::max();
}

void Host::restart() {
  start();
  if (observer()) observer()->restarted(*this);
}

Node& Host::node() {
  step_at(now());
  return *node_;
}

Result<void> Host::fsync() {
  const CommitId commit = node().flush();
  const std::uint64_t failures = counts_.failed_commits;
  const auto is_durable = [&] { return node_->durable() >= commit; };
  const auto is_answered = [&] { return is_durable() || counts_.failed_commits != failures; };
  if (!world_.timeline.run_until(is_answered, kFsyncPatience)) {
    throw Violation("progress", "fsync at {} gets no answer", name());
  }
  if (is_durable()) return {};
  return fail(node_->commit_error().value_or(Error{std::errc::io_error, {}}));
}

void Host::step_at(Instant when) {
  if (when >= next_step_) return;
  next_step_ = when;
  world_.timeline.at(when, [this] {
    if (next_step_ <= now()) step();
  });
}

void Host::step() {
  next_step_ = Instant::max();
  Effects effects = node_->step();
  is_ready_ = node_->is_ready();
  if (!kernel_ && is_ready_ && key_) {
    kernel_.emplace(
        node_->volume(), [this] { step_at(now()); },
        [this](Duration waited) {
          if (waited >= read_patience_) return false;
          std::ignore = world_.timeline.run_until([] { return false; }, Kernel::kRetryTime);
          return true;
        });
  }
  if (effects.contacts) contacts_ = *std::move(effects.contacts);
  for (Frame& frame : effects.sends) world_.network.send(*this, std::move(frame));
  if (effects.commit) start_commit(*effects.commit);
  if (!effects.tidied.empty()) {
    kernel().drop(effects.tidied);
    node().volume().note_dropped();
  }
  if (effects.shown) {
    kernel().drop(*effects.shown);
    kernel().set_caching(true);
  }
  if (effects.withdraw) start_withdrawal(*std::move(effects.withdraw));
  step_at(std::max(effects.wake, now() + kStepTime));
  if (observer()) observer()->stepped(*this);
  if (remover_) advance_removal();
}

// The node goes on before the commit runs, and between that and its report, as it would beside a
// committing thread.
void Host::start_commit(const Commit& commit) {
  PATCHFS_ASSERT(!committing_);
  committing_ = true;
  commit_ = commit;
  within(options_.commit_time / 2, [this] {
    const Result<void> outcome = std::exchange(commit_, {})->run();
    within(options_.commit_time / 2, [this, outcome] {
      committing_ = false;
      ++(outcome ? counts_.commits : counts_.failed_commits);
      node().committed(outcome);
    });
  });
}

void Host::start_withdrawal(Stale stale) {
  PATCHFS_ASSERT(!stale.empty());
  ++counts_.withdrawals;
  kernel().set_caching(false);
  within(options_.withdraw_time / 2, [this, stale = std::move(stale)] {
    kernel().drop(stale);
    within(options_.withdraw_time / 2, [this] { node().withdrawn(); });
  });
}

void Host::within(Duration longest, std::function<void()> action) {
  world_.timeline.after(world_.random.up_to(longest),
                        [this, crashes = crashes_, action = std::move(action)] {
                          if (crashes == crashes_) action();
                        });
}

}  // namespace patchfs::sim
