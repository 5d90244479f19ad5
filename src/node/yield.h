// Chooses the states of files that history gives up when a disk runs short.
#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>
#include <absl/container/inlined_vector.h>

#include "queue/past.h"

namespace patchfs {

// One pass over history, in order of time. A file keeps the last state before its bytes were first
// replaced or deleted, and gives up the later ones. A file that was saved anew under the same name
// is the same file; but bytes that ever had a name of their own are not.
class Yield {
 public:
  // Cuts through `expired` only stay for the gaps that they already stand for.
  Yield(const Queue& queue, const Stamp& expired) : queue_(queue), expired_(expired) {}

  bool advance();  // Does a slice. False once it is done.
  [[nodiscard]] std::vector<Gap> gaps() const;

 private:
  struct Map {
    absl::InlinedVector<std::uint64_t, 2> places;  // Hashes of the names that it has had.
    Stamp cut;                                     // Before its file last changed.
    std::uint64_t place = 0;                       // One that it had then.
    std::optional<Stamp> kept;
    std::optional<Stamp> through;
  };

  void note_file(Id id, const Stamp& changed);
  void note_loss(Id id, const Stamp& lost);

  const Queue& queue_;
  Stamp expired_;
  Bytes cursor_ = make_key(ArchiveRow::index);
  absl::btree_map<Id, Map> maps_;
  absl::flat_hash_set<std::uint64_t> used_places_;  // By bytes that are lost.
  absl::flat_hash_map<std::uint64_t, Stamp> kept_;  // By place.
};

}  // namespace patchfs
