// Finds the work in a former state directory that never reached the volume, and brings it in.
#pragma once

#include <deque>
#include <optional>
#include <vector>

#include "node/graft.h"
#include "node/node.h"

namespace patchfs {

// It only reads the former node, which must never step. What cannot be read there is left out, and
// then nothing is deleted, since what was to replace it may be lost.
class Salvage {
 public:
  struct Findings {
    Graft::Counts brought;
    std::vector<Bytes> unreadable;  // Paths of files whose bytes no one has.
    // Copies that have holes where a cache never held bytes, and the volume no longer does.
    std::vector<Bytes> holed;
    bool is_partial = false;  // There may be more, which could not be read or told apart.
  };

  // Requires: both are ready, are of one volume, and outlive this. Nothing else writes at `node`.
  Salvage(Node& former, Node& node);
  Salvage(const Salvage&) = delete;
  Salvage& operator=(const Salvage&) = delete;
  ~Salvage();

  // Does a slice. Call it after each step; Node::step must run after it.
  Result<void> advance();
  [[nodiscard]] bool is_done() const { return phase_ == Phase::done; }
  [[nodiscard]] Findings findings() const;

 private:
  enum class Phase : std::uint8_t { reuse, survey, chunks, patches, links, pins, done };

  // Each is true once its phase is over.
  bool reuse_chunks();
  bool survey();
  bool copy_chunks();
  bool repeat_patches();
  bool bring_links();
  bool carry_pins();

  struct Entry {
    Bytes key;
    Id link;
  };
  std::vector<Entry> entries_of(Id directory);
  void survey_link(const Entry& entry);
  void reuse_in_cache(const ChunkId& chunk);
  [[nodiscard]] bool is_gone(const ChunkId& chunk) const;
  bool take_chunk(const ChunkId& chunk);
  void repeat_deletions();
  // Notes it if `read` meets damage.
  void guarded(absl::FunctionRef<void()> read);
  [[nodiscard]] Instant now() const;

  Node::State& former_;
  Node::State& state_;
  CommonPast past_;
  Graft graft_;
  Phase phase_ = Phase::reuse;
  Findings findings_;
  std::shared_ptr<void> hold_;

  std::optional<ChunkId> last_chunk_;
  std::vector<Id> directories_;  // Yet to be surveyed.
  struct File {
    Id link;
    std::vector<ChunkId> chunks;  // Yet to be copied.
    bool has_unsent_bytes = true;
  };
  std::deque<File> files_;
  std::optional<Instant> asked_;  // When peers were asked for the next of those.
  std::vector<ChunkId> pinned_;
  std::vector<Id> deleted_directories_;
};

}  // namespace patchfs
