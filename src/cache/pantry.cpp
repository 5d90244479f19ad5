#include "cache/pantry.h"

#include <algorithm>

namespace patchfs {
namespace {

using namespace std::chrono_literals;

// So that surveys of a busy folder take a few percent of the time.
constexpr Duration kRest = 250ms;
constexpr Duration kRestPerStep = 100us;
constexpr Duration kRestAfterLoss = 10s;

}  // namespace

void Pantry::take_in(const Pins::News& news) {
  is_stale_ |= news.needs_survey;
  for (const Portion& portion : news.portions) {
    pins_.claim(portion);
    bytes_ += portion.bytes;
    if (chunks_.holds(portion.chunk)) here_bytes_ += portion.bytes;
  }
}

void Pantry::issued(const Patch& patch) {
  if (!pins_.is_empty()) take_in(pins_.news_of(patch));
}

bool Pantry::may_show(const Supply& supply, std::uint64_t limit_bytes) {
  if (pins_.is_empty()) return true;
  if (!gate_) {
    queue_.catch_up();
    Gate& gate = gate_.emplace();
    std::uint64_t total_bytes = here_bytes_;
    for (const Portion& portion : pins_.news_of_upcoming(queue_).portions) {
      if (!chunks_.holds(portion.chunk)) total_bytes += portion.bytes;
      if (total_bytes > limit_bytes) break;
      chunks_.pin(gate.chunks.emplace_back(portion.chunk));
      gate.basket.add(portion);
    }
  }
  gate_->basket.tend(supply);
  return gate_->basket.is_empty();
}

void Pantry::will_show() {
  if (!pins_.is_empty()) {
    queue_.catch_up();
    take_in(pins_.news_of_upcoming(queue_));
  }
  if (!gate_) return;
  for (const ChunkId& chunk : gate_->chunks) chunks_.unpin(chunk);
  gate_.reset();
}

void Pantry::survey_anew() {
  survey_.reset();
  fetch_.reset();
  is_stale_ = true;
  is_surveyed_ = false;
  rested_ = {};
}

void Pantry::end_survey(const Haul& survey, std::uint64_t limit_bytes) {
  bytes_ = survey.bytes();
  here_bytes_ = survey.here_bytes();
  is_surveyed_ = true;
  rested_ = clock_.now() + kRest + kRestPerStep * survey.steps();
  if (here_bytes_ >= std::min(bytes_, limit_bytes)) return;
  is_fetch_outdated_ = fetch_.has_value();
  if (!fetch_) fetch_.emplace(pins_.roots(), Haul::Aim::fetch, limit_bytes - here_bytes_);
}

Instant Pantry::work(const Supply& supply, std::uint64_t limit_bytes) {
  const View& tree = queue_.tree();
  const Instant now = clock_.now();
  if (!survey_ && is_stale_ && now >= rested_) {
    is_stale_ = false;
    survey_.emplace(pins_.roots(), Haul::Aim::survey);
  }
  if (survey_ && !survey_->advance(tree, pins_, supply)) {
    end_survey(*std::exchange(survey_, std::nullopt), limit_bytes);
  }
  const bool has_more = fetch_ && fetch_->advance(tree, pins_, supply);
  if (fetch_ && fetch_->is_done()) {
    if (fetch_->lost_bytes() > 0) rested_ = std::max(rested_, now + kRestAfterLoss);
    is_stale_ |= std::exchange(is_fetch_outdated_, false) || fetch_->has_fetched();
    here_bytes_ = std::max(here_bytes_, fetch_->here_bytes());
    fetch_.reset();
  }
  if (has_more || survey_) return now;
  return is_stale_ ? rested_ : Instant::max();
}

}  // namespace patchfs
