// What any process that runs a node sets up first.
#pragma once

namespace patchfs {

// Readies the cryptography, forbids core dumps (they would hold keys and plain text), allows as
// many connections as it may, and turns the signals for a closed pipe and for a file size limit
// into errors.
void prepare_process();

}  // namespace patchfs
