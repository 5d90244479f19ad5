#include "node/pacer.h"

#include <algorithm>

namespace patchfs {
namespace {

constexpr Duration kRetryDelay = std::chrono::seconds(1);

}  // namespace

std::optional<Instant> Pacer::due(std::size_t waiting_bytes, Instant now) {
  if (waiting_bytes > 0 && !waiting_since_) waiting_since_ = now;
  if (running_) return std::nullopt;
  if (error_) return rested_;
  if (!waiting_since_) return std::nullopt;
  if (hurried_ > durable_ || waiting_bytes >= tuning_.buffer_bytes / 2) return now;
  return std::max(*waiting_since_ + tuning_.commit_delay, rested_);
}

CommitId Pacer::hurry(bool anything_waits) {
  hurried_ = durable_ + (is_frozen() ? 1 : 0) + (anything_waits ? 1 : 0);
  return CommitId{hurried_};
}

void Pacer::began(Instant now) {
  if (!error_) waiting_since_.reset();
  running_ = true;
  began_ = now;
}

void Pacer::ended(const Result<void>& outcome, Instant now) {
  running_ = false;
  if (outcome) {
    ++durable_;
    error_.reset();
    rested_ = now + std::min(2 * (now - began_), tuning_.max_commit_delay);
  } else {
    error_ = outcome.error();
    rested_ = now + kRetryDelay;
  }
}

}  // namespace patchfs
