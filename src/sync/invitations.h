// The sponsor's side of an admission.
#pragma once

#include <map>

#include "core/frame.h"
#include "crypto/volume_key.h"
#include "sync/wire.h"

namespace patchfs {

struct Invitation {
  Time expires;
  std::optional<Member> newcomer;
  PATCHFS_FIELDS(Invitation, expires, newcomer);
};

// A knock binds a token to one newcomer's keys. The newcomer becomes a member only when it comes
// back under those keys, so one that never got its welcome holds up no one.
class Invitations {
 public:
  Invitations(Buffer& rows, const Logs& logs, const Clock& clock);

  void add(const PublicKey& token, Duration lifetime);

  // Requires: `token` is known. The answer may be sent once the rows are durable.
  Envelope answer(const PublicKey& token, const Member& newcomer, const VolumeKey& key);

  [[nodiscard]] bool knows(const PublicKey& token) const { return all_.contains(token); }
  [[nodiscard]] std::vector<Member> newcomers() const;  // Members by now, or not.
  // Used and expired tokens may connect too, to be told why they are refused.
  [[nodiscard]] std::vector<Contact> contacts() const;

 private:
  void save(const PublicKey& token, Invitation invitation);
  [[nodiscard]] bool is_taken(absl::FunctionRef<bool(const Member&)> clashes) const;
  [[nodiscard]] Result<Member> vet(Member newcomer) const;

  Buffer& rows_;
  const Logs& logs_;
  const Clock& clock_;
  std::map<PublicKey, Invitation> all_;
};

}  // namespace patchfs
