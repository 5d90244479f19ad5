#pragma once

#include "core/ids.h"

namespace patchfs {

// Decides for a store that holds only some of the chunks that are retained.
class Keeper {
 public:
  virtual ~Keeper() = default;
  // Whether it counts as missing while it is retained and not here.
  [[nodiscard]] virtual bool is_owed(const ChunkId& id) const = 0;
  // It could not be read. Returns whether to hope that it can be later.
  virtual bool damaged(const ChunkId& id) = 0;
  virtual void destroyed(const ChunkId& id) = 0;  // Its bytes are wrong.
  virtual void released(const ChunkId& id) = 0;   // Nothing retains it any more.
};

}  // namespace patchfs
