#include "sitectl/rejoin.h"

#include <algorithm>

#include "core/files.h"
#include "core/units.h"

#include "daemon/layout.h"
#include "daemon/stop_signals.h"

#include "daemon/succession.h"
#include "sitectl/handover.h"
#include "sitectl/join.h"

namespace patchfs {
namespace {

namespace fs = std::filesystem;

// Where the old database does not give them, the sponsor knows the name and the site.
Result<NewNode> successor_of(const StateDirectory& directory) {
  const Result<NodeSettings> settings = directory.read_settings();
  PATCHFS_TRY(settings);
  const Result<NodeId> id = id_in(directory.path());
  PATCHFS_TRY(id);
  NewNode node{.settings = *settings, .replaces = *id};
  const auto old = open_warily(directory);
  if (!old && !is_damage(old.error())) return fail(old.error());
  if (old) {
    node.site = (*old)->node().self().site;
    node.name = (*old)->node().self().name;
    node.founder = (*old)->node().founder();
    node.is_cache = (*old)->node().self().cache;
  }
  return node;
}

// The old node stays until the new one has delivered its work.
Result<void> check_room(const StateDirectory& directory) {
  const auto old = open_warily(directory);
  const std::uint64_t lacking =
      shortfall_for_successor(directory.path(), old ? (*old)->node().cache_status() : std::nullopt);
  if (lacking == 0) return {};
  const std::uint64_t available = fs::space(directory.path()).available;
  return fail(std::errc::no_space_on_device,
              "cannot rejoin: that needs {} beside the old node, and the disk has {} free\n"
              "Free some space, or move {} to a larger disk.",
              format_size(available + lacking), format_size(available),
              printable_path(directory.path()));
}

Result<void> replace_node(const StateDirectory& directory, const Token& token,
                          const Descriptor& stop_signals) {
  const Result<NewNode> node = successor_of(directory);
  PATCHFS_TRY(node);
  const fs::path path = directory / layout::kSuccessor;
  if (read_small_file(path / layout::kJoining) != name_of(token)) {
    PATCHFS_TRY(check_room(directory));
    PATCHFS_TRY(abandon_successor(directory));
  }
  {
    const Result<StateDirectory> successor = get_admitted(path, token, *node, stop_signals);
    PATCHFS_TRY(successor);
    if (is_present(directory / layout::kVolumeKey) && !is_present(path / layout::kVolumeKey)) {
      fs::remove_all(path);
      return fail(std::errc::invalid_argument,
                  "cannot rejoin: the token is for a keyless server, which could not keep this "
                  "node's work\n"
                  "Run `sitectl invite DIR` without --keyless.");
    }
    PATCHFS_TRY(copy_volume(*successor, stop_signals));
  }
  PATCHFS_TRY(directory.end_join());
  return swap_in_successor(directory, name_of(token));
}

Result<void> let_go(const fs::path& former, bool is_done_with) {
  if (is_done_with) return discard_former(former);
  return set_aside(former).map([](const fs::path& kept) {
    fmt::print(
        "The old node may hold work that is not in the volume, so it is kept.\n"
        "Look at it with `patchfsd {} MOUNTPOINT`, and delete it when you no longer need it.\n",
        printable_path(kept));
  });
}

}  // namespace

Result<void> rejoin(const fs::path& path, const Token& token, Delivery delivery) {
  const Result<Descriptor> stop_signals = catch_stop_signals();
  PATCHFS_TRY(stop_signals);
  if (!is_half_swapped(path)) PATCHFS_TRY(check_initialised(path));
  PATCHFS_TRY(StateDirectory::check_owner(path));
  const Result<StateDirectory> directory = StateDirectory::lock(fs::canonical(path));
  PATCHFS_TRY(directory);
  PATCHFS_TRY(finish_swap(*directory));

  const auto was_replaced_with_it = [&](const fs::path& former) {
    return read_small_file(former / layout::kJoining) == name_of(token);
  };
  if (std::ranges::none_of(directory->former_nodes(), was_replaced_with_it)) {
    PATCHFS_TRY(replace_node(*directory, token, *stop_signals));
  }

  // The one that names the token goes last, so that the same command can always resume.
  std::vector<fs::path> formers = directory->former_nodes();
  std::ranges::stable_sort(formers, {}, was_replaced_with_it);
  for (const fs::path& former : formers) {
    const Result<bool> is_done_with = take_over(*directory, former, delivery, *stop_signals);
    if (!is_done_with) {
      return fail(is_done_with.error().code,
                  "the rejoin is not finished: {}\nRun the same command again to resume it.",
                  is_done_with.error().what);
    }
    if (delivery == Delivery::awaited) PATCHFS_TRY(let_go(former, *is_done_with));
  }
  if (const fs::path offered = *directory / layout::kReadmission; is_present(offered))
    PATCHFS_TRY(remove_file(offered));
  fmt::print("Rejoined the volume.\nStart this node with `patchfsd {}{}`.\n", printable_path(path),
             is_present(*directory / layout::kVolumeKey) ? " MOUNTPOINT" : "");
  return {};
}

}  // namespace patchfs
