#include "tree/tokens.h"

#include <algorithm>
#include <set>

namespace patchfs {
namespace {

Bytes estate_key(NodeId node) { return make_key(kVolume, Kind::estate, node); }

NodeId first_holder(const View& tree, Mark creator) {
  for (const Mark gift : estate_of(tree, creator.node).gifts) {
    if (gift.number >= creator.number) return gift.node;
  }
  return creator.node;
}

void give_created(Transaction& tree, NodeId author, Mark gift) {
  Estate estate = estate_of(tree, author);
  if (!estate.gifts.empty() && estate.gifts.back().number >= gift.number) return;
  if (!estate.gifts.empty() && estate.gifts.back().node == gift.node) estate.gifts.pop_back();
  estate.gifts.push_back(gift);
  tree.put(estate_key(author), encode(estate));
}

}  // namespace

Estate estate_of(const View& tree, NodeId node) {
  return decode_stored<Estate>(tree.get(estate_key(node)).value_or(""));
}

std::optional<NodeId> token_holder(const View& tree, Id inode,
                                   absl::FunctionRef<bool(NodeId)> is_gone) {
  const std::optional<Inode> file = find<Inode>(tree, inode);
  if (!file) return std::nullopt;
  const std::optional<NodeId> given = load<LockToken>(tree, inode).holder;
  NodeId holder = given ? *given : first_holder(tree, file->creator);
  for (std::set<NodeId> passed; is_gone(holder) && passed.insert(holder).second;) {
    holder = estate_of(tree, holder).heir.value_or(holder);
  }
  return holder;
}

void move_token(Transaction& tree, NodeId author, const MoveToken& token) {
  if (token.move == TokenMove::give_created)
    return give_created(tree, author, {token.to, token.through});
  // The tree cannot tell whether a log has ended. An heir gives nothing before it has.
  const auto holder = token_holder(tree, token.inode, [&](NodeId node) { return node != author; });
  if (!holder || (token.move == TokenMove::give && holder != author)) return;

  auto row = load<LockToken>(tree, token.inode);
  if (token.move != TokenMove::ask) {
    row.holder = token.move == TokenMove::give ? token.to : author;
    std::erase_if(row.waiters, [&](NodeId waiter) {
      return waiter == row.holder || estate_of(tree, waiter).heir;
    });
  } else if (std::ranges::count(row.waiters, author) == 0) {
    row.waiters.push_back(author);
  }
  save(tree, token.inode, row);
  tree.put(make_key(kVolume, Kind::moved, token.inode), {});
}

void name_heir(Transaction& tree, const Remove& remove) {
  Estate estate = estate_of(tree, remove.node);
  if (remove.notice || estate.heir) return;
  estate.heir = remove.heir;
  tree.put(estate_key(remove.node), encode(estate));
}

void erase_token(Transaction& tree, Id inode) {
  if (!find<LockToken>(tree, inode)) return;
  tree.erase(make_key(inode, Kind::token));
  tree.erase(make_key(kVolume, Kind::moved, inode));
}

}  // namespace patchfs
