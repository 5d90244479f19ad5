// Keeps the pinned files here and current.
#pragma once

#include "cache/haul.h"

namespace patchfs {

// Other sites' changes to pinned files are shown only once their bytes are here, so the files are
// whole whenever the link drops. A survey in the background counts the pinned bytes, and finds what
// that leaves: directories that were moved in, damage, and what did not fit.
class Pantry {
 public:
  Pantry(Queue& queue, Pins& pins, ChunkStore& chunks, const Clock& clock)
      : queue_(queue), pins_(pins), chunks_(chunks), clock_(clock) {}

  void issued(const Patch& patch);
  // Both require that the queue has upcoming patches ready. `will_show` comes right before `show`.
  bool may_show(const Supply& supply, std::uint64_t limit_bytes);
  void will_show();

  // Returns when to call again.
  Instant work(const Supply& supply, std::uint64_t limit_bytes);
  void survey_soon() { is_stale_ = true; }
  void survey_anew();  // Without the usual rest, and dropping one that is under way.

  // Too high until the next survey, once files have been rewritten.
  [[nodiscard]] std::uint64_t bytes() const { return bytes_; }
  [[nodiscard]] std::uint64_t here_bytes() const { return here_bytes_; }
  [[nodiscard]] bool is_surveyed() const { return is_surveyed_; }  // Since `survey_anew`.

 private:
  void take_in(const Pins::News& news);
  void end_survey(const Haul& survey, std::uint64_t limit_bytes);

  Queue& queue_;
  Pins& pins_;
  ChunkStore& chunks_;
  const Clock& clock_;

  struct Gate {
    Basket basket;
    std::vector<ChunkId> chunks;  // Pinned in the store, as no claim on them holds yet.
  };
  std::optional<Gate> gate_;

  std::optional<Haul> survey_;
  std::optional<Haul> fetch_;
  bool is_fetch_outdated_ = false;
  bool is_stale_ = true;
  bool is_surveyed_ = false;
  Instant rested_;
  std::uint64_t bytes_ = 0;
  std::uint64_t here_bytes_ = 0;
};

}  // namespace patchfs
