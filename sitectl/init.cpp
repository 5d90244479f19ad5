#include "sitectl/init.h"

#include <unistd.h>

#include "core/files.h"
#include "core/units.h"
#include "daemon/draft.h"
#include "node/node.h"

namespace patchfs {
namespace {

Result<void> check_label(std::string_view option, std::string_view label) {
  if (is_valid_label(label)) return {};
  return fail(std::errc::invalid_argument,
              "{}: \"{}\" cannot be a name\n"
              "Give 1 to 63 bytes, with no slash and no control character.",
              option, printable(label));
}

}  // namespace

Result<void> NewNode::check() const {
  PATCHFS_TRY(check_label("--site", site));
  PATCHFS_TRY(check_label("--name", name));
  return patchfs::check(settings, "--");
}

Member NewNode::as_member(const Identity& identity) const {
  return {
      .signing_key = identity.signing_key(),
      .transport_key = identity.transport().public_key,
      .name = name,
      .site = site,
      .address = settings.address(),
      .cache = is_cache.value_or(!settings.cache_size.empty() && settings.object_store.empty())};
}

Result<void> init(const std::filesystem::path& directory, const NewNode& node) {
  const Result<std::unique_ptr<Draft>> draft = Draft::begin(directory);
  PATCHFS_TRY(draft);
  const Member self = node.as_member(Identity((*draft)->node_seed()));
  const auto found = [&](Node& first) { first.found(self, geteuid(), getegid()); };
  PATCHFS_TRY((*draft)->finish(node.settings, random_secret(), found));
  fmt::print("Made a volume, with {} as its first node.\nStart it with `patchfsd {} MOUNTPOINT`.\n",
             printable(node.name), printable_path(directory));
  return {};
}

}  // namespace patchfs
