// A newcomer's copy of its sponsor's record and history. The sponsor retires nothing meanwhile, so
// the copy can go on from any key after a cut or a restart.
#pragma once

#include "sync/wire.h"

namespace patchfs {

struct CopyProgress {
  Bytes after;
  std::uint64_t rows = 0;
  PATCHFS_FIELDS(CopyProgress, after, rows);
};

// The sponsor's side: about `limit_bytes` of rows after the key `after`, which it moves on.
// The part's `end` is empty; returns whether it is the last.
std::pair<RecordPart, bool> next_record_part(const Rows& rows, Bytes& after,
                                             std::size_t limit_bytes);

// The newcomer's side.
class RecordCopy {
 public:
  RecordCopy(Buffer& rows, Queue& queue);

  void begin();
  [[nodiscard]] const std::optional<CopyProgress>& progress() const { return progress_; }

  // Fails with invalid_argument if it does not come next.
  Result<void> accept(const RecordPart& part);

 private:
  bool adopt(Row row);  // False if it is malformed.

  Buffer& rows_;
  Queue& queue_;
  std::optional<CopyProgress> progress_;  // Empty unless a copy is under way.
};

}  // namespace patchfs
