// What a node does about members: finding, inviting, admitting and reaching them.
#include <absl/strings/ascii.h>

#include <algorithm>

#include "core/units.h"
#include "node/state.h"

namespace patchfs {
namespace {

constexpr std::size_t kMinIdDigits = 4;
constexpr std::size_t kRecoverySponsors = 8;

}  // namespace

NodeId Node::founder() const {
  return std::ranges::min_element(state_->logs.all(), {},
                                  [&](const auto& log) {
                                    return std::pair(log.second.noted,
                                                     log.first == state_->logs.self());
                                  })
      ->first;
}

Result<void> Node::check_key(std::string_view to_do) const {
  if (!self().keyless && state_->volume) return {};
  return fail(std::errc::permission_denied,
              "a keyless server cannot {}\nDo that at a node that holds the volume's key.", to_do);
}

Result<void> Node::check_server(std::string_view to_do) const {
  if (!self().cache) return {};
  return fail(std::errc::permission_denied,
              "a cache cannot {}\nDo that at a server that holds the volume's key.", to_do);
}

std::optional<Token> Node::readmission() const {
  for (const auto& [node, peer] : state_->replicator.peers()) {
    const Member& server = peer.log.member;
    if (self().cache && !server.keyless && peer.log.is_server() && !peer.refusal.empty() &&
        peer.ticket && !server.address.empty()) {
      return Token{*peer.ticket, {{server.transport_key, server.address}}};
    }
  }
  return std::nullopt;
}

// It is the same at each call, so that a rejoin can resume.
std::optional<Secret> Node::State::ticket_for(NodeId removed) {
  if (!volume || cache || logs.own().removal || !logs.find(removed)->has_lapsed())
    return std::nullopt;
  const Token token{
      chain({}, view(environment.identity.sign(make_key(ByteView("patchfs ticket"), removed))))};
  if (const PublicKey key = token.transport().public_key; !invitations.knows(key)) {
    invitations.add(key, std::chrono::years(100), Role::cache, removed);
    invitations_changed = true;
  }
  return token.secret;
}

Result<void> Node::check_standing() const {
  const auto out = [&](const std::string& cause) {
    return fail(std::errc::permission_denied, "{}\n{}", cause,
                readmission()
                    ? "It rejoins by itself, with what was written here, once no file is open."
                    : kRejoinRemedy);
  };
  if (state_->replicator.is_superseded()) {
    return out("this state directory is a restored backup or a clone, so it talks to no one");
  }
  for (const auto& [node, peer] : state_->replicator.peers()) {
    // A keyless server's word is shown as its problem, and stops nothing.
    if (peer.refusal.empty() || peer.log.removal || peer.log.member.keyless) continue;
    return out(fmt::format("{} says that this node was removed {}", printable(peer.log.member.name),
                           printable(peer.refusal)));
  }
  if (state_->logs.own().removal) return out("this node was removed");
  return {};
}

bool Node::State::is_member() const {
  const auto refuses = [](const auto& each) {
    const Peer& peer = each.second;
    return !peer.refusal.empty() && !peer.log.removal && !peer.log.member.keyless;
  };
  return !replicator.is_superseded() && !logs.own().removal &&
         std::ranges::none_of(replicator.peers(), refuses);
}

std::vector<NodeId> Node::State::copiers() const {
  std::vector<NodeId> copiers;
  for (const Member& newcomer : invitations.newcomers()) {
    const Log* log = logs.find(newcomer.id());
    // A newcomer's first promise says that it has finished.
    if (log != nullptr && !log->removal && frontiers.latest(newcomer.id()).promise.serial == 0)
      copiers.push_back(newcomer.id());
  }
  return copiers;
}

// The server that a cache talks to, if that has the key.
std::optional<NodeId> Node::State::steward() const {
  std::optional<NodeId> best;
  for (const auto& [node, log] : logs.all()) {
    if (log.is_server() && !log.member.keyless && reaches(node) &&
        (!best || node == replicator.routes().home()))
      best = node;
  }
  return best;
}

void Node::State::remove(Remove removal) {
  removal.heir =
      removal.node != logs.self() && !cache ? logs.self() : logs.first_server(removal.node);
  issue(removal);
}

Result<NodeId> Node::find_member(std::string_view name) const {
  const std::string digits = absl::AsciiStrToLower(std::string(name));
  std::vector<NodeId> named;
  std::vector<NodeId> numbered;
  bool was_member = false;
  for (const auto& [node, log] : state_->logs.all()) {
    const bool has_id = name.size() >= kMinIdDigits && hex(make_key(node)).starts_with(digits);
    if (log.member.name != name && !has_id) continue;
    if (log.removal && !log.has_lapsed()) {
      was_member = true;
    } else {
      (log.member.name == name ? named : numbered).push_back(node);
    }
  }
  const std::vector<NodeId>& found = named.empty() ? numbered : named;
  if (found.size() == 1) return found.front();
  if (found.empty()) {
    return fail(std::errc::invalid_argument, "{} {}\n`sitectl status DIR` lists the members.",
                printable(name), was_member ? "has already been removed" : "is not a member");
  }
  std::string ids;
  for (const NodeId node : found) ids += ' ' + hex(make_key(node));
  return fail(std::errc::invalid_argument,
              "several members are called {}\nGive one of their ids:{}", printable(name), ids);
}

Result<Token> Node::invite(Duration lifetime, Role role) {
  PATCHFS_TRY(check_key("invite"));
  PATCHFS_TRY(check_server("invite"));
  PATCHFS_TRY(check_standing());
  if (self().address.empty()) {
    return fail(std::errc::address_not_available,
                "this node only dials out, so a newcomer could not reach it\n"
                "Invite at a node that listens, or give this one an address with `sitectl set DIR "
                "listen HOST:PORT`.");
  }
  Token token{random_secret(), {{self().transport_key, self().address}}};
  state_->invitations.add(token.transport().public_key, lifetime, role);
  state_->invitations_changed = true;
  state_->work_due = {};
  return token;
}

Result<Token> Node::invite_for_recovery() {
  PATCHFS_TRY(check_server("invite"));
  PATCHFS_TRY(check_key("invite"));
  PATCHFS_TRY(check_standing());
  Token token{.secret = random_secret(), .volume_key = state_->environment.key->secret()};
  for (const bool keyless : {true, false}) {
    for (const auto& [node, log] : state_->logs.all()) {
      const Member& member = log.member;
      if (member.keyless != keyless || !log.is_server() || member.address.empty()) continue;
      token.sponsors.push_back({member.transport_key, member.address});
    }
  }
  token.sponsors.resize(std::min(token.sponsors.size(), kRecoverySponsors));
  set({.recoveries = {{Identity(token.secret).signing_key(), token.transport().public_key}}});
  return token;
}

void Node::State::receive_from_outsider(const Frame& frame) {
  const Result<Envelope> envelope = from_frame(frame.bytes);
  if (!invitations.knows(frame.peer)) {
    if (const std::optional<Member> newcomer = invitations.awaited(frame.peer);
        newcomer && envelope) {
      issue(*newcomer);
      replicator.receive(frame.peer, frame.bytes);
    }
    return;
  }
  const auto is_to_sender = [&](const auto& answer) { return answer.second.peer == frame.peer; };
  if (std::ranges::any_of(answers, is_to_sender)) return;
  const Knock* knock = envelope ? std::get_if<Knock>(&envelope->body) : nullptr;
  const Envelope answer = knock != nullptr
                              ? invitations.answer(frame.peer, *knock)
                              : Envelope{Refusal{"the sponsor does not understand the knock"}};
  answers.emplace_back(pacer.hurry(waiting_bytes() > 0),
                       Frame{frame.peer, Lane::urgent, to_frame(answer)});
  invitations_changed = true;
}

void Node::advertise(const std::string& address) {
  Member moved = self();
  if (std::exchange(moved.address, address) != address) state_->issue(moved);
}

void Node::redirect(NodeId member, const std::string& address) {
  state_->logs.edit(member).member.address = address;
  state_->logs.save();
  state_->logs.note_roster_change();
  state_->work_due = {};
}

}  // namespace patchfs
