#include "daemon/stored_node.h"

#include <algorithm>
#include <csignal>

#include "core/files.h"
#include "daemon/damage.h"
#include "daemon/key_file.h"
#include "daemon/layout.h"
#include "store/lmdb_database.h"

namespace patchfs {

StoredNode::StoredNode(const Secret& node_seed, const std::optional<Secret>& volume_key,
                       std::unique_ptr<Database> database, std::unique_ptr<BucketSegments> segments,
                       std::uint64_t cache_bytes)
    : identity_(node_seed),
      key_(volume_key),
      database_(std::move(database)),
      segments_(std::move(segments)),
      environment_{.identity = identity_,
                   .key = key_ ? &*key_ : nullptr,
                   .clock = clock_,
                   .database = *database_,
                   .segments = *segments_,
                   .seed = key_part<std::uint64_t>(view(random_secret())),
                   .cache_bytes = cache_bytes,
                   .delegate = [this](std::function<void()> task) { crew_.add(std::move(task)); }},
      node_(environment_) {}

Result<std::unique_ptr<StoredNode>> StoredNode::load(const StateDirectory& directory,
                                                     OpenDatabase* open_database) {
  const Result<Secret> node_seed = read_key_file(directory / layout::kNodeKey);
  PATCHFS_TRY(node_seed);
  std::optional<Secret> volume_key;
  if (is_present(directory / layout::kVolumeKey)) {
    PATCHFS_TRY(read_key_file(directory / layout::kVolumeKey).map([&](const Secret& key) {
      volume_key = key;
    }));
  }
  auto database = open_database(directory / layout::kDatabase);
  PATCHFS_TRY(database);
  auto segments = BucketSegments::open(Depository::of(directory.path()), Identity(*node_seed).id());
  PATCHFS_TRY(segments);
  // A former node has no settings, and a daemon has checked its own.
  const std::string size = directory.read_settings().value_or(NodeSettings{}).cache_size;
  return std::unique_ptr<StoredNode>(
      new StoredNode(*node_seed, volume_key, *std::move(database), *std::move(segments),
                     parse_cache_size(size).value_or(kDefaultCacheBytes)));
}

Result<void> StoredNode::create(const StateDirectory& directory,
                                absl::FunctionRef<void(Node&)> start) {
  const auto stored = load(directory, create_lmdb);
  PATCHFS_TRY(stored);
  Node& node = (*stored)->node();
  start(node);
  for (const CommitId flushed = node.flush(); node.durable() < flushed;) {
    const Effects effects = node.step();
    if (!effects.commit) continue;
    const Result<void> outcome = effects.commit->run();
    node.committed(outcome);
    PATCHFS_TRY(outcome);
  }
  return {};
}

Result<std::unique_ptr<StoredNode>> StoredNode::open(const StateDirectory& directory) {
  // Starting does little but read the database, so that is what a crash points to.
  const CrashAsDamage guard(directory.path(), {SIGBUS, SIGSEGV, SIGFPE, SIGABRT});
  auto stored = load(directory, open_lmdb);
  PATCHFS_TRY(stored);
  const Marks members = (*stored)->node().shown();
  if (std::ranges::count(members, (*stored)->identity().id(), &Mark::node) == 0) {
    return fail(std::errc::invalid_argument,
                "the key {} does not belong to the database beside it\n"
                "Restore both from one backup, or join the volume again in a new state directory.",
                printable_path(directory / layout::kNodeKey));
  }
  const std::filesystem::path key_file = directory / layout::kVolumeKey;
  if (!(*stored)->node().self().keyless) {
    PATCHFS_TRY(read_key_file(key_file));
  } else if (is_present(key_file)) {
    return fail(
        std::errc::invalid_argument,
        "this node is a keyless server, and yet there is {}\n"
        "Remove that file. To give the node the key, `sitectl rejoin` it with another token.",
        printable_path(key_file));
  }
  return stored;
}

}  // namespace patchfs
