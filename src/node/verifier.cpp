#include "node/verifier.h"

#include <algorithm>

#include "node/state.h"
#include "volume/inode_number.h"

namespace patchfs {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t kSliceChunks = 16;
constexpr std::size_t kSliceRows = 2000;
constexpr std::size_t kAskedChunks = kMaxUrgentChunks / 4;  // Readers get the rest.
constexpr Duration kPause = 20ms;
// A daemon that has just started, or whose peer has, connects within this time.
constexpr Duration kTimeToConnect = 3s;
constexpr Duration kPatience = 10s;

}  // namespace

Verifier::Verifier(Node& node)
    : node_(node),
      state_(*node.state_),
      began_(now()),
      last_segment_(state_.chunks.newest_segment()) {
  if (Depot* depot = state_.chunks.depot()) depot->begin_audit();
  PATCHFS_ASSERT(node.is_ready());
}

Instant Verifier::now() const { return state_.environment.clock.now(); }

bool Verifier::pause() {
  wake_ = now() + kPause;
  return false;
}

bool Verifier::awaits_peers() const {
  const auto is_away = [](const auto& peer) {
    return !peer.second.connected && !peer.second.log.removal;
  };
  return now() < began_ + kTimeToConnect && std::ranges::any_of(state_.replicator.peers(), is_away);
}

Result<void> Verifier::advance(std::vector<Bytes>& broken) {
  if (now() < wake_) return {};
  Result<bool> is_over = false;
  switch (phase_) {
    case Phase::objects: is_over = check_objects(); break;
    case Phase::chunks: is_over = check_chunks(); break;
    case Phase::record: is_over = check_record(); break;
    case Phase::repair: is_over = repair(); break;
    case Phase::files: is_over = find_files(broken); break;
    case Phase::peers: is_over = compare_with_peers(); break;
    case Phase::saving: is_over = save(); break;
    case Phase::done: break;
  }
  PATCHFS_TRY(is_over);
  if (*is_over) {
    phase_ = Phase{static_cast<std::uint8_t>(static_cast<int>(phase_) + 1)};
    deadline_ = now() + kPatience;
  }
  return {};
}

Result<bool> Verifier::check_objects() {
  Depot* depot = state_.chunks.depot();
  const std::optional<Result<std::uint64_t>> mended =
      depot == nullptr ? Result<std::uint64_t>(0) : depot->audited();
  if (!mended) return pause();
  findings_.mended_objects = mended->value_or(0);
  return mended->map([](std::uint64_t /*count*/) { return true; });
}

bool Verifier::check_chunks() {
  // Each damaged chunk is a write.
  if (node_.is_congested()) return pause();
  const ChunkStore::Checked checked = state_.chunks.check(last_place_, kSliceChunks, last_segment_);
  findings_.chunks += checked.chunks;
  findings_.bytes += checked.bytes;
  findings_.damaged_chunks += checked.damaged;
  findings_.unread_chunks += checked.skipped;

  last_place_ = checked.last;
  return checked.waits ? pause() : !last_place_;
}

bool Verifier::check_record() {
  if (!audit_) audit_ = state_.queue.begin_audit();
  std::optional<bool> matches;
  try {
    matches = state_.queue.audit(*audit_, kSliceRows);
  } catch (const StoreDamaged&) {
    // An audit only reads, so the node can go on, and deliver its work before it is replaced.
    matches = false;
  }
  findings_.rows = audit_->rows;
  if (!matches) return false;
  findings_.record_matches = *matches;
  audit_.reset();
  return true;
}

// Missing chunks are fetched in any case, but only a hurried one is ever known to be lost.
bool Verifier::repair() {
  findings_.missing_chunks = state_.chunks.usage().missing_chunks;
  if (findings_.missing_chunks == 0) return true;
  if (awaits_peers()) return pause();
  const auto is_connected = [](const auto& peer) { return peer.second.connected; };
  if (std::ranges::none_of(state_.replicator.peers(), is_connected)) return true;
  if (state_.is_full()) return true;

  if (asked_.empty()) {
    asked_ = state_.chunks.missing(last_chunk_, kAskedChunks);
    if (asked_.empty()) return true;
    last_chunk_ = asked_.back();
    deadline_ = now() + kPatience;
  } else {
    const auto is_answered = [&](const ChunkId& chunk) {
      return state_.chunks.holds(chunk) || state_.fetcher.is_lost(chunk);
    };
    if (std::erase_if(asked_, is_answered) > 0) deadline_ = now() + kPatience;
    if (now() >= deadline_) asked_.clear();
    if (asked_.empty()) return false;
  }
  for (const ChunkId& chunk : asked_) state_.fetcher.hurry(chunk);
  state_.work_due = {};
  return pause();
}

bool Verifier::find_files(std::vector<Bytes>& broken) {
  if (findings_.missing_chunks == 0 || !findings_.record_matches) return true;
  const Instant end_of_slice = now() + 2ms;
  for (std::size_t turns = 0; turns < kSliceRows && now() < end_of_slice; ++turns) {
    if (file_) {
      check_file(*file_, broken);
      continue;
    }
    // An inode's own row is the first with its id.
    bool has_more = false;
    node_.tree().scan(Bytes(next_key_), {}, [&](Row row) {
      has_more = true;
      next_key_ = end_of_prefix(row.key.substr(0, Id::kBytes));
      if (kind_of(row.key) == Kind::inode) file_ = key_part<Id>(row.key);
      return false;
    });
    if (!has_more) return true;
  }
  return false;
}

void Verifier::check_file(Id id, std::vector<Bytes>& broken) {
  const View& tree = node_.tree();
  const auto inode = load<Inode>(tree, id);
  const Bytes group = make_key(load<Version>(tree, inode.version).map, Kind::extent);
  // A file that was given another map since the last slice is checked from its start.
  const Bytes from = next_extent_.starts_with(group) ? next_extent_ : group;
  next_extent_.clear();
  bool lacks = false;
  if (S_ISREG(inode.mode) && inode.names > 0) {
    std::size_t rows = 0;
    tree.scan(from, end_of_prefix(group), [&](Row row) {
      for_each_chunk(row, [&](const ChunkId& chunk) { lacks |= state_.chunks.is_missing(chunk); });
      if (++rows == kSliceRows && !lacks) next_extent_ = just_after(row.key);
      return rows < kSliceRows && !lacks;
    });
  }
  if (next_extent_.empty()) file_.reset();
  if (!lacks) return;
  ++findings_.broken_files;
  if (state_.environment.key == nullptr) {
    broken.push_back(fmt::format("inode {}", inode_number(id)));
    return;
  }
  const Spelling spelling = state_.spelling();
  for (const Id link : live_links(tree, id, inode)) broken.push_back(spelling.path_of(link));
}

bool Verifier::compare_with_peers() {
  bool waits = awaits_peers();
  for (const PeerStatus& peer : node_.status().peers) {
    std::optional<bool>& agrees = findings_.peers[peer.member.name];
    if (!agrees) agrees = peer.agrees;
    waits |= peer.connected && !agrees;
  }
  return !waits || now() >= deadline_ || pause();
}

Result<bool> Verifier::save() {
  if (!commit_) commit_ = node_.flush();
  if (node_.durable() >= *commit_) return true;
  if (const std::optional<Error>& error = node_.commit_error()) return fail(*error);
  return pause();
}

}  // namespace patchfs
