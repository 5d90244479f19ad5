#include "sync/invitations.h"

#include <algorithm>

#include "core/units.h"

namespace patchfs {
namespace {

using std::chrono::seconds;

constexpr seconds kRemembered = std::chrono::days(30);  // After it has expired.

}  // namespace

Invitations::Invitations(Buffer& rows, const Logs& logs, const Clock& clock)
    : rows_(rows), logs_(logs), clock_(clock) {
  rows_.scan(Table::invitations, {}, {}, [&](Row row) {
    all_.emplace(key_part<PublicKey>(row.key), decode_stored<Invitation>(row.value));
    return true;
  });
}

void Invitations::save(const PublicKey& token, Invitation invitation) {
  rows_.put(Table::invitations, make_key(token), encode(invitation));
  all_[token] = std::move(invitation);
}

void Invitations::add(const PublicKey& token, Duration lifetime) {
  const Time now = clock_.wall();
  std::erase_if(all_, [&](const auto& entry) {
    const auto& [key, old] = entry;
    if (old.newcomer || old.expires.seconds + kRemembered.count() > now.seconds) return false;
    rows_.erase(Table::invitations, make_key(key));
    return true;
  });
  save(token, {{now.seconds + std::chrono::ceil<seconds>(lifetime).count(), now.nanoseconds}});
}

bool Invitations::is_taken(absl::FunctionRef<bool(const Member&)> clashes) const {
  return std::ranges::any_of(newcomers(), clashes) ||
         std::ranges::any_of(logs_.all(),
                             [&](const auto& log) { return clashes(log.second.member); });
}

Result<Member> Invitations::vet(Member newcomer) const {
  const auto has_its_keys = [&](const Member& other) {
    return node_id_of(other.signing_key) == node_id_of(newcomer.signing_key) ||
           other.transport_key == newcomer.transport_key;
  };
  if (is_taken(has_its_keys) || knows(newcomer.transport_key)) {
    return fail(std::errc::file_exists, "another node has these keys");
  }
  const std::string wish = newcomer.name;
  const auto has_its_name = [&](const Member& other) { return other.name == newcomer.name; };
  for (int number = 2; is_taken(has_its_name); ++number) {
    newcomer.name = fmt::format("{}-{}", wish, number);
  }
  if (!is_valid(newcomer))
    return fail(std::errc::invalid_argument, "its name or address is not valid");
  return newcomer;
}

Envelope Invitations::answer(const PublicKey& token, const Member& newcomer, const VolumeKey& key) {
  Invitation invitation = all_.at(token);
  const Time now = clock_.wall();
  if (!invitation.newcomer) {
    if (now > invitation.expires) {
      const auto ago =
          std::clamp<std::int64_t>(now.seconds - invitation.expires.seconds, 1, INT32_MAX);
      return {Refusal{fmt::format("the token expired {} ago", format_duration(seconds(ago)))}};
    }
    Result<Member> vetted = vet(newcomer);
    if (!vetted) return {Refusal{vetted.error().what}};
    invitation.newcomer = *std::move(vetted);
  } else if (invitation.newcomer->signing_key != newcomer.signing_key ||
             logs_.find(node_id_of(newcomer.signing_key)) != nullptr) {
    // A member's signing key is no secret, so it must not earn the volume key a second time.
    return {
        Refusal{fmt::format("the token has already been used, by {}", invitation.newcomer->name)}};
  }
  save(token, invitation);
  return {Welcome{key.secret(), logs_.own().member, *invitation.newcomer}};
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
  for (const auto& [token, invitation] : all_) contacts.push_back({token});
  for (const Member& newcomer : newcomers()) {
    if (logs_.find(node_id_of(newcomer.signing_key)) == nullptr) {
      contacts.push_back({newcomer.transport_key});
    }
  }
  return contacts;
}

}  // namespace patchfs
