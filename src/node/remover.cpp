#include "node/remover.h"

#include <algorithm>

#include "core/units.h"
#include "node/state.h"

namespace patchfs {
namespace {

using namespace std::chrono_literals;

// A daemon that has just started connects within this time, and a way that was lost is replaced.
constexpr Duration kTimeToConnect = 4s;
constexpr Duration kFetchPatience = 30s;

}  // namespace

Result<Remover> Remover::begin(Node& node, NodeId member, Manner manner) {
  PATCHFS_TRY(node.check_key("remove a member"));
  PATCHFS_TRY(node.check_standing());
  // It could not take over the bytes that a member is the last to hold.
  if (member != node.self().id() && manner != Manner::unless_running)
    PATCHFS_TRY(node.check_server("remove another member"));
  const auto stays = [&](const auto& log) {
    return log.first != member && log.second.is_server() && !log.second.member.keyless;
  };
  const Log* going = node.state_->logs.find(member);
  if (going != nullptr && going->is_server() &&
      std::ranges::none_of(node.state_->logs.all(), stays)) {
    return fail(std::errc::operation_not_permitted,
                "this is the last server that holds the volume's key\nHave another join first.");
  }
  return Remover(node, member, manner);
}

Remover::Remover(Node& node, NodeId member, Manner manner)
    : node_(node),
      state_(*node.state_),
      member_(member),
      manner_(manner),
      began_(now()),
      progressed_(began_) {
  const Log* log = state_.logs.find(member);
  if (log == nullptr || log->removal) {
    if (log != nullptr && log->has_lapsed()) state_.remove({member});
    commit_ = node.flush();
    phase_ = Phase::saving;
    return;
  }
  earlier_word_ = log->acknowledged.number;
  if (manner != Manner::forced && member != state_.logs.self()) state_.issue(Remove{member, true});
  notice_ = node.sync_point();
}

Instant Remover::now() const { return state_.environment.clock.now(); }

Result<void> Remover::advance() {
  if (is_done()) return {};
  if (phase_ == Phase::saving) return save();
  if (!state_.logs.find(member_)->removal) {
    PATCHFS_TRY(node_.check_standing());
    Result<bool> may_go = true;
    if (manner_ != Manner::forced) {
      may_go = member_ == state_.logs.self() ? await_own_delivery() : await_other();
    }
    if (may_go == true && manner_ == Manner::careful) {
      const Result<void> safe = check_majority().and_then([&] { return check_no_one_stranded(); });
      may_go = safe.map([] { return true; });
      if (!safe && now() - began_ < kTimeToConnect) return {};
    }
    PATCHFS_TRY(may_go);
    if (!*may_go) return {};
  }
  // It may have lapsed meanwhile, and even have rejoined.
  if (const auto& removal = state_.logs.find(member_)->removal; !removal || !removal->revoked)
    state_.remove({member_});
  commit_ = node_.flush();
  phase_ = Phase::saving;
  return {};
}

Result<bool> Remover::await_other() {
  const Log& log = *state_.logs.find(member_);
  const auto peer = state_.replicator.peers().find(member_);
  if (peer == state_.replicator.peers().end()) return false;
  const bool has_answered = log.acknowledged.number > earlier_word_ && log.floor > notice_.stamp;
  const bool is_running =
      has_answered || (state_.reaches(member_) && now() - began_ > kFetchPatience);
  if (is_running && manner_ == Manner::unless_running) {
    phase_ = Phase::spared;
    return false;
  }
  const std::uint64_t missing = state_.chunks.usage().missing_chunks;
  has_delivered_ = has_answered && missing == 0;
  // One that is still copying the record has no work. An older report may have been its last to us.
  const Peer& member = peer->second;
  const bool is_copying =
      member.report.copy_after && member.heard > began_ && !member.is_report_stale;
  if (has_delivered_ || is_copying) return true;
  if (!state_.reaches(member_)) {
    phase_ = Phase::looking;
    return now() - progressed_ >= kTimeToConnect;
  }
  phase_ = has_answered ? Phase::fetching : Phase::delivering;
  if (std::exchange(missing_chunks_, missing) != missing || !has_answered) progressed_ = now();
  if (now() - progressed_ < kFetchPatience) return false;
  return fail(std::errc::timed_out,
              "this node lacks file data that {} may be the last to hold\n"
              "Run `sitectl verify DIR` to see why, or remove it with --force.",
              printable(log.member.name));
}

Result<bool> Remover::await_own_delivery() {
  phase_ = Phase::delivering;
  const std::optional<std::uint64_t> missing = node_.undelivered_chunks(notice_);
  has_delivered_ = missing == 0;
  if (!missing || std::exchange(missing_chunks_, *missing) != *missing) progressed_ = now();
  if (has_delivered_ || now() - progressed_ < kFetchPatience) return has_delivered_;
  return fail(std::errc::timed_out,
              "every server lacks file data that this node may be the last to hold\n"
              "Run `sitectl verify DIR` at one to see why, or repeat this with --force.");
}

// The others may be alive, and about to remove this node.
Result<void> Remover::check_majority() const {
  std::size_t servers = state_.cache ? 0 : 1;
  std::size_t away = 0;
  for (const auto& [node, peer] : state_.replicator.peers()) {
    if (!peer.log.is_server()) continue;
    ++servers;
    away += state_.reaches(node) ? 0 : 1;
  }
  if (2 * away <= servers) return {};
  return fail(std::errc::host_unreachable,
              "{} of the {} servers cannot be reached, so it may be this node that is cut off\n"
              "Wait for the link. If they are gone for good, repeat this with --force.",
              away, servers);
}

// A member that is away lets in only those of whom it had heard.
Result<void> Remover::check_no_one_stranded() const {
  for (const auto& [node, peer] : state_.replicator.peers()) {
    if (peer.log.removal || node == member_ || state_.reaches(node)) continue;
    const Stamp known = std::max(peer.log.noted, state_.frontiers.latest(node).promise.settled);
    const auto is_contact = [&, away = node](const auto& log) {
      return log.first != away && log.first != member_ && log.second.is_server() &&
             log.second.noted <= known;
    };
    if (std::ranges::any_of(state_.logs.all(), is_contact)) continue;
    return fail(std::errc::host_unreachable,
                "{} is away, and may know none of the members that would be left\n"
                "Wait for it. Or repeat this with --force, and have it rejoin if it returns.",
                printable(peer.log.member.name));
  }
  return {};
}

// A node that removes itself must also get the patch out. A refusal proves that it has.
Result<void> Remover::save() {
  if (node_.durable() < commit_) {
    const std::optional<Error>& error = node_.commit_error();
    return error ? fail(*error) : Result<void>();
  }
  const auto refuses = [](const auto& peer) { return !peer.second.refusal.empty(); };
  if (member_ != state_.logs.self() || std::ranges::any_of(state_.replicator.peers(), refuses)) {
    phase_ = Phase::removed;
  }
  return {};
}

}  // namespace patchfs
