// The rules for lock tokens: where a file's is, and who may move it.
#pragma once

#include <absl/functional/function_ref.h>

#include "tree/state.h"

namespace patchfs {

// Only its holder gives a token, so each gift has seen the one before, and no two nodes can each
// find that they hold it. Taking one by force is the exception.
void move_token(Transaction& tree, NodeId author, const MoveToken& token);
void name_heir(Transaction& tree, const Remove& remove);
void erase_token(Transaction& tree, Id inode);

// It passes from each node that `is_gone` to the heir. Nothing if there is no such inode.
std::optional<NodeId> token_holder(const View& tree, Id inode,
                                   absl::FunctionRef<bool(NodeId)> is_gone);

Estate estate_of(const View& tree, NodeId node);

}  // namespace patchfs
