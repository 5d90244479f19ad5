#include <tree.pb-c.h>

#include "core/codec.h"
#include "tree/state.h"

namespace patchfs {

PATCHFS_CODEC(Patch, patch);
PATCHFS_CODEC(Extent, extent);
PATCHFS_CODEC(Settings, settings);
PATCHFS_CODEC(Inode, inode);
PATCHFS_CODEC(Link, link);
PATCHFS_CODEC(Version, version);
PATCHFS_CODEC(Body, body);
PATCHFS_CODEC(Listing, listing);
PATCHFS_CODEC(Subdirectories, subdirectories);
PATCHFS_CODEC(Xattr, xattr);
PATCHFS_CODEC(Beginning, beginning);
PATCHFS_CODEC(LockToken, lock_token);
PATCHFS_CODEC(Estate, estate);

}  // namespace patchfs
