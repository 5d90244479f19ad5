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
  Role role{};
  std::optional<NodeId> readmits;
  PATCHFS_FIELDS(Invitation, expires, newcomer, role, readmits);
};

// A knock binds a token to one newcomer's keys. The newcomer becomes a member only when it comes
// back under those keys, so one that never got its welcome holds up no one.
class Invitations {
 public:
  // `key` is null on a keyless server, which honours only recovery tokens.
  Invitations(Buffer& rows, const Logs& logs, const View& tree, const VolumeKey* key,
              const Clock& clock);

  void add(const PublicKey& token, Duration lifetime, Role role,
           std::optional<NodeId> readmits = {});

  // Requires: `token` is known. The answer may be sent once the rows are durable.
  Envelope answer(const PublicKey& token, const Knock& knock);

  [[nodiscard]] bool knows(const PublicKey& token) const;
  // The newcomer that was welcomed with this transport key, unless its token is replaced by now.
  [[nodiscard]] std::optional<Member> awaited(const PublicKey& key) const;
  [[nodiscard]] std::vector<Member> newcomers() const;  // Members by now, or not.
  // Used and expired tokens may connect too, to be told why they are refused.
  [[nodiscard]] std::vector<Contact> contacts() const;

 private:
  void save(const PublicKey& token, Invitation invitation);
  [[nodiscard]] bool is_taken(absl::FunctionRef<bool(const Member&)> clashes) const;
  [[nodiscard]] bool is_revoked(const Invitation& invitation) const;
  [[nodiscard]] Result<Member> vet(const Knock& knock, const Invitation& invitation) const;
  Result<Member> redeem(const PublicKey& token, const Knock& knock);
  Result<Member> recover(const PublicKey& token, const Knock& knock);
  Result<Member> bind(const PublicKey& key, Invitation invitation, const Knock& knock);

  Buffer& rows_;
  const Logs& logs_;
  const View& tree_;
  const VolumeKey* key_;
  const Clock& clock_;
  std::map<PublicKey, Invitation> all_;
};

}  // namespace patchfs
