// Tests an object store before a server takes to it.
#pragma once

#include "bucket/s3.h"
#include "core/ids.h"

namespace patchfs {

// It must write, read, list and delete, and have the objects that the server has already stored.
// This process's own AWS_* variables come first. Otherwise `offered`, if it is the text of
// credentials, is used, and saved in the state directory if all is well. Blocks.
Result<void> try_bucket(const std::filesystem::path& directory, NodeId node, const Bucket& bucket,
                        const std::string& offered, const std::stop_token& stop);

}  // namespace patchfs
