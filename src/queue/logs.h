// Every member's log, as far as this node holds it.
#pragma once

#include <map>
#include <set>
#include <vector>

#include "chunks/chunk_store.h"
#include "crypto/hash.h"
#include "crypto/identity.h"
#include "queue/tuning.h"
#include "store/buffer.h"
#include "tree/patch.h"

namespace patchfs {

// schema/queue.proto explains the fields.
struct Removal {
  NodeId by{};
  Time time;
  Stamp noted;
  bool lapsed = false;
  bool revoked = false;
  PATCHFS_FIELDS(Removal, by, time, noted, lapsed, revoked);
};

struct Acknowledged {
  std::uint64_t number = 0;
  std::uint64_t removed = 0;
  PATCHFS_FIELDS(Acknowledged, number, removed);
};

struct Log {
  Member member;
  std::uint64_t held = 0;
  Digest chain{};
  Stamp held_stamp;
  std::uint64_t shown = 0;
  Stamp floor;
  std::uint64_t retired = 0;
  std::uint64_t dropped = 0;
  Stamp retired_stamp;
  Stamp noted;
  Acknowledged acknowledged;
  std::optional<Removal> removal;
  std::optional<std::uint64_t> end;
  std::uint64_t passed = 0;
  PATCHFS_FIELDS(Log, member, held, chain, held_stamp, shown, floor, retired, dropped,
                 retired_stamp, noted, acknowledged, removal, end, passed);

  [[nodiscard]] bool is_server() const { return !removal && !member.cache; }
  [[nodiscard]] bool has_lapsed() const { return removal && removal->lapsed; }
  // No more of it will ever be shown, whatever is held; and all of that has retired.
  [[nodiscard]] bool is_over() const { return end && shown >= *end; }
  [[nodiscard]] bool is_past() const { return end && retired >= *end; }
  [[nodiscard]] bool has_unshown() const { return shown < held && !is_over(); }
};

struct Seal {
  std::uint64_t first = 0;
  Digest previous{};
  Signature signature{};
  Stamp last_stamp;
  PATCHFS_FIELDS(Seal, first, previous, signature, last_stamp);
};

// A run of one log under one signature. Patches are hashed, stored and relayed as their author
// encoded them.
struct Batch {
  NodeId node{};
  std::uint64_t first = 0;
  Digest previous{};
  Signature signature{};
  std::vector<Bytes> patches;

  [[nodiscard]] std::uint64_t last() const { return first + patches.size() - 1; }
};

// What to do when members have taken different branches of one log.
constexpr std::string_view kBranchRemedy =
    "Stop one side, and run `sitectl rejoin` on each of its nodes with a token from the other.";

// Removed members keep their logs, for their names. A patch retains its chunks until it is dropped.
class Logs {
 public:
  Logs(Buffer& rows, ChunkStore& chunks, const Identity& identity, const QueueTuning& tuning);

  [[nodiscard]] NodeId self() const { return identity_.id(); }
  [[nodiscard]] const std::map<NodeId, Log>& all() const { return logs_; }
  [[nodiscard]] const Log* find(NodeId node) const;
  [[nodiscard]] std::string name_of(NodeId node) const;
  [[nodiscard]] const Log& own() const { return logs_.at(self()); }
  // Changes with who may connect, and with their addresses.
  [[nodiscard]] std::uint64_t roster_changes() const { return roster_changes_; }

  Log& edit(NodeId node);  // Requires: a member.
  void set(Log log);       // Of its member, known or new.
  void note_roster_change() { ++roster_changes_; }

  // Who does the chores of `node`: itself, or if it is removed, one server that holds the key.
  [[nodiscard]] NodeId heir_of(NodeId node) const;
  // The first server that holds the key, unless there is only `but`.
  [[nodiscard]] NodeId first_server(NodeId but = {}) const;

  // Adds this node's next patch, and returns its weight.
  std::uint64_t append(const Patch& patch);
  // Takes all of a batch or none. One that is already held is ignored. `settled` is a stamp that
  // its origin has promised to pass. Fails with invalid_argument if it does not come next.
  Result<void> accept(const Batch& batch, const Stamp& settled);

  // These require that the patch is held and not dropped.
  [[nodiscard]] ByteView encoded(NodeId node, std::uint64_t number) const;
  [[nodiscard]] Patch patch(NodeId node, std::uint64_t number) const;
  // The batch that holds patch `number`, if it is sealed.
  [[nodiscard]] std::optional<Batch> batch(NodeId node, std::uint64_t number) const;

  // False if a peer that holds this much of a log, with this chain, has another branch of it.
  [[nodiscard]] bool agrees(NodeId node, std::uint64_t number, std::uint64_t chain) const;

  // The logs as they begin for a newcomer that has copied our record.
  [[nodiscard]] std::vector<Log> after_record(NodeId newcomer) const;

  // Drops a slice of the batches that lie within the horizon. False if there are none.
  bool drop(const Stamp& horizon);

  // Seals this node's open batch, and writes all that has changed to the rows.
  void save();

 private:
  [[nodiscard]] std::optional<std::pair<std::uint64_t, Seal>> seal_of(NodeId node,
                                                                      std::uint64_t number) const;
  [[nodiscard]] std::pair<std::uint64_t, Digest> boundary(NodeId node, std::uint64_t number) const;
  void hold(NodeId node, const Patch& patch, Bytes encoded);
  void seal();
  void drop_batch(NodeId node, std::uint64_t last);

  Buffer& rows_;
  ChunkStore& chunks_;
  const Identity& identity_;
  QueueTuning tuning_;
  std::map<NodeId, Log> logs_;
  std::set<NodeId> edited_;
  std::uint64_t roster_changes_ = 0;

  struct OpenBatch {
    Seal seal;
    std::size_t bytes = 0;
    std::size_t data_bytes = 0;
  };
  std::optional<OpenBatch> open_;
};

// Enough of a chain to tell branches apart.
inline std::uint64_t brief(const Digest& chain) { return key_part<std::uint64_t>(view(chain)); }

// The bytes of a patch and of the file data that it writes.
std::uint64_t weight_of(const Patch& patch, ByteView encoded);

}  // namespace patchfs
