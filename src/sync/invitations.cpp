#include "sync/invitations.h"

#include <algorithm>

#include "core/units.h"
#include "tree/state.h"

namespace patchfs {
namespace {

using std::chrono::seconds;

constexpr seconds kRemembered = std::chrono::days(30);  // After it has expired.

}  // namespace

Invitations::Invitations(Buffer& rows, const Logs& logs, const View& tree, const VolumeKey* key,
                         const Clock& clock)
    : rows_(rows), logs_(logs), tree_(tree), key_(key), clock_(clock) {
  rows_.scan(Table::invitations, {}, {}, [&](Row row) {
    all_.emplace(key_part<PublicKey>(row.key), decode_stored<Invitation>(row.value));
    return true;
  });
}

void Invitations::save(const PublicKey& token, Invitation invitation) {
  rows_.put(Table::invitations, make_key(token), encode(invitation));
  all_[token] = std::move(invitation);
}

void Invitations::add(const PublicKey& token, Duration lifetime, Role role,
                      std::optional<NodeId> readmits) {
  const Time now = clock_.wall();
  std::erase_if(all_, [&](const auto& entry) {
    const auto& [key, old] = entry;
    if (old.newcomer || old.expires.seconds + kRemembered.count() > now.seconds) return false;
    rows_.erase(Table::invitations, make_key(key));
    return true;
  });
  save(token, {{now.seconds + std::chrono::ceil<seconds>(lifetime).count(), now.nanoseconds},
               {},
               role,
               readmits});
}

bool Invitations::is_taken(absl::FunctionRef<bool(const Member&)> clashes) const {
  return std::ranges::any_of(newcomers(), clashes) ||
         std::ranges::any_of(logs_.all(),
                             [&](const auto& log) { return clashes(log.second.member); });
}

bool Invitations::knows(const PublicKey& token) const {
  return all_.contains(token) ||
         std::ranges::count(settings_of(tree_).recoveries, token, &Recovery::transport_key) > 0;
}

bool Invitations::is_revoked(const Invitation& invitation) const {
  return invitation.readmits && !logs_.find(*invitation.readmits)->has_lapsed();
}

Result<Member> Invitations::vet(const Knock& knock, const Invitation& invitation) const {
  Member newcomer = knock.newcomer;
  if (newcomer.cache && invitation.role != Role::cache) {
    return fail(std::errc::invalid_argument,
                "this node has a cache size, and the token was made without --cache");
  }
  newcomer.keyless = invitation.role == Role::keyless;
  newcomer.cache = invitation.role == Role::cache;
  newcomer.succeeds = invitation.readmits;
  const auto has_its_keys = [&](const Member& other) {
    return other.id() == newcomer.id() || other.transport_key == newcomer.transport_key;
  };
  if (is_taken(has_its_keys) || knows(newcomer.transport_key)) {
    return fail(std::errc::file_exists, "another node has these keys");
  }
  if (logs_.all().size() >= kMaxMembers) {
    return fail(std::errc::too_many_links, "the volume has had {} members, which is the limit",
                format_count(kMaxMembers));
  }
  const std::optional<NodeId> replaces = invitation.readmits ? invitation.readmits : knock.replaces;
  if (const Log* former = replaces ? logs_.find(*replaces) : nullptr) {
    if (newcomer.cache && !former->member.cache) {
      return fail(std::errc::invalid_argument,
                  "the token is for a cache, and this node is a server");
    }

    newcomer.name = former->member.name;
    newcomer.site = former->member.site;
  } else if (knock.replaces && logs_.find(knock.founder.value_or(NodeId{})) == nullptr) {
    return fail(std::errc::invalid_argument, "the token is for another volume than this node's");
  } else {
    const auto has_its_name = [&](const Member& other) {
      const Log* log = logs_.find(other.id());
      return other.name == newcomer.name && (log == nullptr || !log->removal);
    };
    for (int number = 2; is_taken(has_its_name); ++number) {
      newcomer.name = fmt::format("{}-{}", knock.newcomer.name, number);
    }
  }
  if (!is_valid(newcomer))
    return fail(std::errc::invalid_argument, "its name or address is not valid");
  return newcomer;
}

Result<Member> Invitations::bind(const PublicKey& key, Invitation invitation, const Knock& knock) {
  if (!invitation.newcomer) {
    const Result<Member> vetted = vet(knock, invitation);
    PATCHFS_TRY(vetted);
    invitation.newcomer = *vetted;
  } else if (invitation.newcomer->id() != knock.newcomer.id() ||
             logs_.find(knock.newcomer.id()) != nullptr) {
    // A member's signing key is no secret, so it must not earn the volume key a second time.
    return fail(std::errc::file_exists, "the token has already been used, by {}",
                invitation.newcomer->name);
  }
  save(key, invitation);
  return *invitation.newcomer;
}

Result<Member> Invitations::redeem(const PublicKey& token, const Knock& knock) {
  const Invitation& invitation = all_.at(token);
  if (is_revoked(invitation))
    return fail(std::errc::permission_denied, "this cache may no longer rejoin by itself");
  if (const Time now = clock_.wall(); !invitation.newcomer && now > invitation.expires) {
    const auto ago =
        std::clamp<std::int64_t>(now.seconds - invitation.expires.seconds, 1, INT32_MAX);
    return fail(std::errc::timed_out, "the token expired {} ago", format_duration(seconds(ago)));
  }
  return bind(token, invitation, knock);
}

Result<Member> Invitations::recover(const PublicKey& token, const Knock& knock) {
  const Recovery latest = settings_of(tree_).recoveries.back();
  if (token != latest.transport_key || !is_warranted(knock.newcomer, latest)) {
    return fail(std::errc::permission_denied, "a later recovery token has replaced this one");
  }
  const PublicKey& key = knock.newcomer.signing_key;
  return bind(key, all_.contains(key) ? all_.at(key) : Invitation{}, knock);
}

Envelope Invitations::answer(const PublicKey& token, const Knock& knock) {
  if (logs_.own().removal) return {Refusal{"the sponsor has been removed from the volume"}};
  const bool is_recovery = !all_.contains(token);
  const Result<Member> newcomer = is_recovery ? recover(token, knock) : redeem(token, knock);
  if (!newcomer) return {Refusal{newcomer.error().what}};
  Welcome welcome{.sponsor = logs_.own().member, .newcomer = *newcomer};
  if (key_ != nullptr && !is_recovery && !newcomer->keyless) welcome.volume_key = key_->secret();
  return {std::move(welcome)};
}

std::optional<Member> Invitations::awaited(const PublicKey& key) const {
  const std::vector<Recovery> recoveries = settings_of(tree_).recoveries;
  for (const auto& [token, invitation] : all_) {
    if (!invitation.newcomer || is_revoked(invitation)) continue;
    const Member& newcomer = *invitation.newcomer;
    if (newcomer.transport_key != key) continue;
    if (!newcomer.warrant || (!recoveries.empty() && is_warranted(newcomer, recoveries.back())))
      return newcomer;
  }
  return std::nullopt;
}

std::vector<Member> Invitations::newcomers() const {
  std::vector<Member> members;
  for (const auto& [token, invitation] : all_) {
    if (invitation.newcomer) members.push_back(*invitation.newcomer);
  }
  return members;
}

std::vector<Contact> Invitations::contacts() const {
  std::vector<Contact> contacts;
  contacts.reserve(all_.size());
  for (const auto& [token, invitation] : all_) contacts.push_back({token});
  for (const Recovery& recovery : settings_of(tree_).recoveries) {
    contacts.push_back({recovery.transport_key});
  }
  for (const Member& newcomer : newcomers()) {
    if (logs_.find(newcomer.id()) == nullptr) {
      contacts.push_back({newcomer.transport_key});
    }
  }
  return contacts;
}

}  // namespace patchfs
