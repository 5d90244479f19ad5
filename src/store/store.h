// The database behind its write buffer.
#pragma once

#include "store/buffer.h"
#include "store/database.h"

namespace patchfs {

// Writes go to `rows()`. A group commit freezes them; new writes then gather in front.
// Not thread-safe, but another thread may read the frozen set until `thaw`.
class Store {
 public:
  explicit Store(Database& database) : database_(database), frozen_(database), open_(frozen_) {}

  [[nodiscard]] Buffer& rows() { return open_; }
  [[nodiscard]] const Buffer& rows() const { return open_; }

  // Requires: nothing is frozen.
  const WriteSet& freeze();
  // Requires: the frozen set is committed.
  void thaw();

 private:
  Database& database_;
  Buffer frozen_;
  Buffer open_;
};

}  // namespace patchfs
