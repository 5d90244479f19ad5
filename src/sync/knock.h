// The newcomer's side of its admission. It connects to the sponsor with the keys that its token
// gives, and repeats its knock on the urgent lane until the answer comes. A token admits one node,
// which may knock any number of times.
#pragma once

#include "core/message.h"
#include "core/result.h"
#include "crypto/identity.h"
#include "tree/patch.h"

namespace patchfs {

struct Knock {
  Member newcomer;
  std::optional<NodeId> replaces;
  std::optional<NodeId> founder;
  PATCHFS_FIELDS(Knock, newcomer, replaces, founder);
};

struct Welcome {
  std::optional<Secret> volume_key;
  Member sponsor;
  Member newcomer;  // Its name has a number added if another node has it.
  PATCHFS_FIELDS(Welcome, volume_key, sponsor, newcomer);
};

Bytes knock(const Member& newcomer, std::optional<NodeId> replaces = {},
            std::optional<NodeId> founder = {});

// A refusal is an error that says why.
Result<Welcome> read_answer(ByteView frame);

}  // namespace patchfs
