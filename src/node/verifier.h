// Checks a node's whole store while it runs, and has what is damaged fetched again.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "node/node.h"

namespace patchfs {

struct RecordAudit;

// Works in slices of a few milliseconds, in memory that does not grow with the store.
class Verifier {
 public:
  enum class Phase : std::uint8_t { objects, chunks, record, repair, files, peers, saving, done };

  struct Findings {
    std::uint64_t chunks = 0;  // That were read back, and their size.
    std::uint64_t bytes = 0;
    std::uint64_t damaged_chunks = 0;
    std::uint64_t unread_chunks = 0;   // A passing error kept them from being checked.
    std::uint64_t missing_chunks = 0;  // Now; and after the repair, those that no peer gave.
    std::uint64_t mended_objects = 0;  // In a depot, from local copies.
    std::uint64_t rows = 0;
    bool record_matches = false;
    std::uint64_t broken_files = 0;
    // By name, whether each peer's record equals ours. Empty if they could not be compared.
    std::map<std::string, std::optional<bool>> peers;
  };

  // Requires: `node` is ready, and outlives this.
  explicit Verifier(Node& node);

  // Does a slice if one is due, and adds to `broken` the paths of files that lack bytes. Fails if
  // repairs cannot be committed. Call it after each step; Node::step must run after it.
  Result<void> advance(std::vector<Bytes>& broken);
  // When the next step is due, at the latest.
  [[nodiscard]] Instant wake() const { return wake_; }

  [[nodiscard]] Phase phase() const { return phase_; }
  [[nodiscard]] const Findings& findings() const { return findings_; }

 private:
  // Each is true once its phase is over.
  Result<bool> check_objects();
  bool check_chunks();
  bool check_record();
  bool repair();
  bool find_files(std::vector<Bytes>& broken);
  bool compare_with_peers();
  Result<bool> save();

  void check_file(Id id, std::vector<Bytes>& broken);
  [[nodiscard]] bool awaits_peers() const;
  [[nodiscard]] Instant now() const;
  bool pause();

  Node& node_;
  Node::State& state_;
  Instant began_;
  Instant wake_;
  Phase phase_ = Phase::objects;
  Findings findings_;

  // Where the current phase is.
  Instant deadline_;
  std::optional<ChunkLocation> last_place_;
  SegmentId last_segment_;
  std::optional<ChunkId> last_chunk_;
  std::vector<ChunkId> asked_;
  std::shared_ptr<RecordAudit> audit_;
  Bytes next_key_;
  std::optional<Id> file_;  // Whose extents are being checked, from `next_extent_` on.
  Bytes next_extent_;
  std::optional<CommitId> commit_;
};

}  // namespace patchfs
