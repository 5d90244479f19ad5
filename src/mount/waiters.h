// Requests that are answered later: when a commit is durable, or when bytes have been fetched.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <vector>

#include "mount/coherence.h"
#include "mount/request.h"
#include "node/node.h"

namespace patchfs {

class Waiters {
 public:
  struct Read {
    Request request;
    FileId file{};
    std::uint64_t offset = 0;
    std::size_t length = 0;
    bool is_direct = false;
    Instant began;
  };

  Waiters(Node& node, const Clock& clock, Coherence& coherence)
      : node_(node), clock_(clock), coherence_(coherence) {}

  // Answers now if the bytes are here.
  void read(Read read);
  // Answers once all that was written so far is durable: a write, with `written_bytes`.
  void sync(Request request, std::optional<std::size_t> written_bytes = std::nullopt);

  // Returns whether it called the volume.
  bool after_step(bool fetched);
  [[nodiscard]] bool awaits_commit() const { return !syncs_.empty(); }
  [[nodiscard]] Instant wake() const;

 private:
  struct Sync {
    Request request;
    CommitId commit{};
    std::optional<std::size_t> written_bytes;
  };

  // Each returns whether it answered.
  bool try_read(Read& read);
  bool try_give_up(Read& read);
  bool try_sync(Sync& sync);

  Node& node_;
  const Clock& clock_;
  Coherence& coherence_;
  std::vector<Read> reads_;
  std::vector<Sync> syncs_;
  // The kernel repeats a failed read-ahead at once, page by page. Until these times, that does not
  // wait all over again.
  absl::flat_hash_map<FileId, Instant> hopeless_;
  Instant next_check_;
  Instant fetched_;
};

}  // namespace patchfs
