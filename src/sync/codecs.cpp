#include <joining.pb-c.h>
#include <wire.pb-c.h>

#include "core/codec.h"
#include "sync/invitations.h"
#include "sync/record_copy.h"
#include "sync/wire.h"

namespace patchfs {

PATCHFS_CODEC(Envelope, envelope);
PATCHFS_CODEC(Item, item);
PATCHFS_CODEC(Strings, strings);
PATCHFS_CODEC(Promise, promise);
PATCHFS_CODEC(SignedPromise, signed_promise);
PATCHFS_CODEC(Invitation, invitation);
PATCHFS_CODEC(CopyProgress, copy_progress);

}  // namespace patchfs
