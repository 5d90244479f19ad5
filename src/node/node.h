// One member of a volume, as a state machine.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "cache/budget.h"
#include "core/frame.h"
#include "node/commit.h"
#include "node/status.h"
#include "node/tuning.h"
#include "sync/knock.h"
#include "sync/meter.h"
#include "sync/token.h"
#include "tree/view.h"
#include "volume/volume.h"

namespace patchfs {

// All that a node gets from its host. What it refers to outlives the node.
struct Environment {
  const Identity& identity;
  const VolumeKey* key = nullptr;  // Null on a keyless server.
  const Clock& clock;
  Database& database;
  Segments& segments;
  std::uint64_t seed = 0;  // Must differ at each start: the incarnation is drawn from it.
  Tuning tuning;
  std::function<void(const Patch&)> on_issue;  // Optional. Sees each patch that this node makes.
  std::uint64_t cache_bytes = kDefaultCacheBytes;  // If it is a cache.
  Delegate delegate = never_run;
};

struct Effects {
  std::optional<Commit> commit;  // Run it, then call `committed`. Only one is out at a time.
  std::vector<Frame> sends;      // Safe to send at once. May be lost.
  std::optional<std::vector<Contact>> contacts;  // When they change, and at the first step.

  // Other sites' patches are about to be shown. From now until `shown`, let the kernel cache
  // nothing. Have it drop these, then call `withdrawn`. Never empty: if the kernel holds nothing
  // that they change, patches are shown without either effect.
  std::optional<Stale> withdraw;
  // They are shown now. Have the kernel drop these too: the pages that it may have read meanwhile,
  // and whatever local calls have added to the changes.
  std::optional<Stale> shown;
  // Have it drop these too: the node has removed a needless copy, a write has brought one back, or
  // a call has changed a file that the kernel knows under a second id, or a restore or a lock calls
  // for it. Unless it is empty, then call Volume::note_dropped.
  Stale tidied;

  bool fetched = false;  // Reads that waited for bytes may be tried again.
  Instant wake;          // When the next step is due, if nothing else happens.
};

// What was written here up to some moment.
struct SyncPoint {
  CommitId commit{};
  std::uint64_t number = 0;
  Stamp stamp;
};

// Does no I/O but reading its store, and reads no clock but the one it is given: the same state,
// seed and calls give the same effects. No patch or promise is sent before it is durable here, or
// a crash could reuse its number or break it.
//
// Call `step` after any other call that is not const, those of the volume included. A step with
// nothing to do is cheap, and one with much to do takes a slice of it and asks to be woken at once.
// Any call may throw StoreDamaged. Not thread-safe.
class Node {
 public:
  explicit Node(const Environment& environment);
  ~Node();

  // A node with an empty store begins with one of these two. `self` has this node's keys.
  void found(const Member& self, std::uint32_t root_uid, std::uint32_t root_gid);
  void join(const Welcome& welcome);
  // False until a newcomer has copied its sponsor's record, which resumes after a restart.
  [[nodiscard]] bool is_ready() const;
  // What the connected peers showed when they were last heard. Empty if there are none, or this
  // node is not ready.
  [[nodiscard]] std::optional<Marks> shown_by_peers() const;

  [[nodiscard]] const Member& self() const;
  // The earliest member that it knows of.
  [[nodiscard]] NodeId founder() const;
  // Fails, with the remedy, on a keyless server.
  [[nodiscard]] Result<void> check_key(std::string_view to_do) const;
  // Fails, with the remedy, if it is known that this node is removed or superseded.
  [[nodiscard]] Result<void> check_standing() const;
  // Fails, with the remedy, on a cache.
  [[nodiscard]] Result<void> check_server(std::string_view to_do) const;
  // For a cache that was removed for its absence, once a server has offered it one.
  [[nodiscard]] std::optional<Token> readmission() const;
  // The member, or lapsed cache, that has this name or whose id starts so.
  [[nodiscard]] Result<NodeId> find_member(std::string_view name) const;

  // Requires, as do `invite`, `advertise` and `set`: is_ready(). It and `set` require the key.
  Volume& volume();

  void receive(const Frame& frame);             // A bad frame is dropped.
  void committed(const Result<void>& outcome);  // A commit that failed is handed out again later.
  void withdrawn();
  void note_depot_news();
  [[nodiscard]] Effects step();

  // Hurries all that was written so far to disk. It is safe once `durable` reaches the result.
  CommitId flush();
  [[nodiscard]] CommitId durable() const;
  // Set while commits fail. Whoever waits for one should be told.
  [[nodiscard]] const std::optional<Error>& commit_error() const;
  // The write buffer is full: hold back calls that write, until the running commit ends. Or it
  // `awaits_disk`.
  [[nodiscard]] bool is_congested() const;
  // The disk is full, until a depot has taken a segment.
  [[nodiscard]] bool awaits_disk() const;
  // Hold back calls that write file data: this cache is making room for it.
  [[nodiscard]] bool awaits_room() const;
  [[nodiscard]] bool can_fetch() const;     // A peer is connected, or there is a depot.
  [[nodiscard]] bool awaits_bytes() const;  // That it has asked a peer for, to read them.
  Result<void> resize_cache(std::uint64_t bytes);
  // Zero is no limit. Of the traffic with other sites, each way; and of the file data here.
  void set_limits(std::uint64_t bytes_per_second, std::uint64_t stored_bytes);
  // With each member that there ever was. `save_traffic` makes it a part of the next flush.
  [[nodiscard]] std::map<NodeId, Meter::Count> traffic() const;
  void save_traffic();
  // What is left for new data.
  [[nodiscard]] Segments::Space space() const;

  SyncPoint sync_point();  // Also flushes.
  // Those, and this node, that are not known to durably hold and show all up to `point`.
  enum class Whom : std::uint8_t { servers, members };
  [[nodiscard]] std::vector<std::string> lagging(const SyncPoint& point,
                                                 Whom whom = Whom::servers) const;

  // Of the connected servers that show it, the fewest chunks that any lacks. Empty if none does.
  [[nodiscard]] std::optional<std::uint64_t> undelivered_chunks(const SyncPoint& point) const;

  // The token works once a flush is durable. Fails if this node has no address.
  Result<Token> invite(Duration lifetime, Role role = Role::server);
  // A token that lasts until the next is made. It works at each member that has heard of it.
  Result<Token> invite_for_recovery();
  // Dials a member at this address from now on, until it gives another.
  void redirect(NodeId member, const std::string& address);
  // Tells the other members where to dial this one, if that has changed.
  void advertise(const std::string& address);
  void set(const Settings& settings);
  void issue(const Snapshot& snapshot);

  // While the result lives nothing retires here. So the past stays as it is, and servers keep its
  // bytes.
  [[nodiscard]] std::shared_ptr<void> hold_retirement();
  [[nodiscard]] const Queue& queue() const;
  [[nodiscard]] const Logs& logs() const;
  [[nodiscard]] const VolumeKey& key() const;  // Requires: it has one.
  [[nodiscard]] bool reaches(NodeId member) const;

  [[nodiscard]] Status status() const;
  [[nodiscard]] std::optional<CacheStatus> cache_status() const;
  [[nodiscard]] std::vector<Bytes> pinned_paths() const;
  [[nodiscard]] const View& tree() const;  // As shown.
  [[nodiscard]] Marks shown() const;       // How much of each log that is.
  ChunkStore& chunks();

 private:
  friend class Pinner;
  friend class Remover;
  friend class Salvage;
  friend class Verifier;
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace patchfs
