#include "sync/fetcher.h"

#include <algorithm>

namespace patchfs {
namespace {

// A busy stream may hold an answer back for long, but a request can also be lost on its own.
constexpr int kBusyPatience = 12;

}  // namespace

void Fetcher::hurry(const ChunkId& chunk) {
  const auto is_urgent = [](const auto& entry) { return entry.second.urgent; };
  if (const auto ask = asks_.find(chunk); ask != asks_.end() && is_urgent(*ask)) return;
  if (std::cmp_less(std::ranges::count_if(asks_, is_urgent), kMaxUrgentChunks)) {
    asks_[chunk] = {.urgent = true};
  }
}

void Fetcher::arrived(const ChunkId& chunk, Instant now) {
  if (const auto ask = asks_.find(chunk); ask != asks_.end()) {
    last_answer_ = {ask->second.sent, now};
    asks_.erase(ask);
  }
  lost_.erase(chunk);
}

void Fetcher::lacked(const ChunkId& chunk, NodeId peer, Instant now) {
  const auto ask = asks_.find(chunk);
  if (ask == asks_.end() || !ask->second.source || ask->second.source->node != peer) return;
  ask->second.lacking.push_back(peer);
  ask->second.source.reset();
  last_answer_ = {ask->second.sent, now};
}

void Fetcher::refill(Instant now) {
  if (asks_.size() > tuning_.fetch_chunks / 2 || (!cursor_ && now < next_pass_)) return;
  if (chunks_.usage().missing_chunks == 0) return;
  const std::size_t wanted = tuning_.fetch_chunks - asks_.size();
  const std::vector<ChunkId> missing = chunks_.missing(cursor_, wanted);
  for (const ChunkId& chunk : missing) asks_.try_emplace(chunk);
  cursor_ = missing.size() < wanted ? std::nullopt : std::optional(missing.back());
  next_pass_ = now + tuning_.heartbeat;
}

bool Fetcher::is_pending(const Ask& ask, std::span<const Source> sources, Instant now) const {
  if (!ask.source) return false;
  const auto source = std::ranges::find(sources, ask.source->node, &Source::node);
  if (source == sources.end()) return false;
  // Only answers to what was asked no later can have held this one up.
  const Duration waited =
      now - (last_answer_.asked <= ask.sent ? std::max(ask.sent, last_answer_.came) : ask.sent);
  if (ask.urgent) return waited < tuning_.silence;
  const bool busy = now - source->stream_heard < tuning_.silence;
  return source->stream == ask.source->stream &&
         waited < tuning_.silence * (busy ? kBusyPatience : 1);
}

std::vector<std::pair<NodeId, Want>> Fetcher::plan(std::span<const Source> sources, bool room,
                                                   Instant now) {
  if (sources.empty()) return {};
  if (room) refill(now);
  std::map<std::pair<NodeId, bool>, Want> wants;
  for (auto entry = asks_.begin(); entry != asks_.end();) {
    auto& [chunk, ask] = *entry;
    if (is_pending(ask, sources, now)) {
      ++entry;
      continue;
    }
    std::vector<Source> untried;
    std::ranges::copy_if(sources, std::back_inserter(untried), [&ask = ask](const Source& source) {
      return std::ranges::count(ask.lacking, source.node) == 0;
    });
    if (std::ranges::any_of(untried, &Source::is_near)) {
      std::erase_if(untried, [](const Source& source) { return !source.is_near; });
    }
    if (untried.empty() && ask.urgent) {
      if (lost_.size() > kMaxPatchBytes / sizeof chunk)
        lost_.clear();  // More than a patch can name.
      lost_.insert(chunk);
    }
    if (untried.empty() || (!room && !ask.urgent) || chunks_.holds(chunk)) {
      entry = asks_.erase(entry);
      continue;
    }
    ask.source = untried[(chunk.front() + ask.tries++) % untried.size()];
    ask.sent = now;
    Want& want = wants[{ask.source->node, ask.urgent}];
    want.chunks.push_back(chunk);
    if (!ask.urgent) want.stream = ask.source->stream;
    ++entry;
  }
  std::vector<std::pair<NodeId, Want>> plan;
  plan.reserve(wants.size());
  for (auto& [to, want] : wants) plan.emplace_back(to.first, std::move(want));
  return plan;
}

}  // namespace patchfs
