// How long ago stamps were reached.
#pragma once

#include <deque>

#include "core/clock.h"
#include "core/ids.h"
#include "store/buffer.h"

namespace patchfs {

// It counts the time that has passed while this node ran, which no wrong clock can shorten.
class Ages {
 public:
  // It errs on the young side, by one of the `steps` of its span at most.
  Ages(Buffer& rows, Bytes key, int steps, const Clock& clock);

  // The latest of the stamps that were given at least `span` ago.
  const Stamp& advance(const Stamp& reached, Duration span);

 private:
  void save();

  Buffer& rows_;
  Bytes key_;
  int steps_;
  const Clock& clock_;
  std::deque<std::pair<Stamp, Instant>> ages_;
  Instant saved_;
  Stamp aged_;
};

}  // namespace patchfs
