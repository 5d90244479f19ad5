// What two nodes both show, even if they hold different branches of a log.
#pragma once

#include <map>

#include "queue/logs.h"
#include "tree/state.h"

namespace patchfs {

// It goes by stamps and numbers, which the rows of a tree carry, and so needs no patch to be kept.
class CommonPast {
 public:
  struct Side {
    const Logs& logs;
    const View& tree;
  };
  CommonPast(const Side& one, const Side& other);

  // A machine that is copied with its memory branches in the middle of an incarnation, where no row
  // marks it. The signs are that its stamps do not fit the other side's, or that the incarnation
  // which was `superseded` has patches there. Then only what every member had is sure to be common.
  // Returns whether that leaves any in doubt.
  bool doubt(const Side& copied, std::optional<std::uint64_t> superseded, const Side& other);
  // Takes as common what `ahead` has of other members, who are yet to deliver it to `behind`.
  // Returns whether there was any.
  bool anticipate(const Side& ahead, const Side& behind);

  [[nodiscard]] std::uint64_t length_of(NodeId node) const;
  [[nodiscard]] bool includes(const Stamp& stamp) const;
  [[nodiscard]] bool includes(const Version& version) const;  // With all its appends.
  // But for appends of nothing, by which a Tidy marks the winner.
  [[nodiscard]] bool includes_bytes(const View& tree, const Version& version) const;

 private:
  struct End {
    std::uint64_t number = 0;
    Stamp stamp;
  };
  void cut_at_beginnings(const View& tree, const View& other);

  std::map<NodeId, End> ends_;
};

}  // namespace patchfs
