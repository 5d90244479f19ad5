#include "sync/fetcher.h"

#include <algorithm>

namespace patchfs {
namespace {

// A busy stream may hold an answer back for long, but a request can also be lost on its own.
constexpr int kBusyPatience = 12;
constexpr int kChecksPerHeartbeat = 10;
constexpr std::size_t kMaxLostChunks = kMaxPatchBytes / sizeof(ChunkId);  // All that a patch names.

}  // namespace

void Fetcher::add(const ChunkId& chunk, Need need, std::uint32_t bytes) {
  if (!asks_.try_emplace(chunk, Ask{need, bytes}).second) return;
  wanted_bytes_ += bytes;
  (need == Need::urgent ? urgent_ : bulk_).push_back(chunk);
}

void Fetcher::recall(Ask& ask) {
  if (!ask.source) return;
  suppliers_[ask.source->node].pipe.remove(ask.bytes);
  if (ask.need == Need::urgent) --urgent_flying_;
  ask.source.reset();
}

void Fetcher::ask_again(const ChunkId& chunk, Ask& ask) {
  recall(ask);
  (ask.need == Need::urgent ? urgent_ : bulk_).push_front(chunk);
}

void Fetcher::erase(Asks::iterator ask) {
  recall(ask->second);
  wanted_bytes_ -= ask->second.bytes;
  asks_.erase(ask);
}

void Fetcher::hurry(const ChunkId& chunk) {
  if (chunks_.summon(chunk)) return;
  const Instant now = clock_.now();
  const auto lost = lost_.find(chunk);
  if (lost != lost_.end() && now - lost->second < tuning_.heartbeat) return;
  if (const auto found = asks_.find(chunk); found != asks_.end()) {
    const Ask& ask = found->second;
    // If it is on its way, another copy would only take the place of the next chunk.
    const bool is_coming =
        ask.need == Need::wanted && ask.source && now - awaited_since(ask) < tuning_.heartbeat;
    if (ask.need == Need::urgent || is_coming) return;
    erase(found);
  }
  add(chunk, Need::urgent, 0);
}

void Fetcher::want(const ChunkId& chunk, std::uint32_t bytes) {
  lost_.erase(chunk);
  if (!chunks_.summon(chunk)) add(chunk, Need::wanted, bytes);
}

bool Fetcher::has_room() const {
  return wanted_bytes_ < window_bytes_ && asks_.size() < tuning_.fetch_chunks;
}

void Fetcher::note_answer(const Ask& ask) {
  if (!ask.source) return;
  Supplier& supplier = suppliers_[ask.source->node];
  supplier.answered = clock_.now();
  supplier.asked = ask.sent;
  supplier.pipe.note_answer(ask.bytes, supplier.answered - ask.sent);
}

void Fetcher::arrived(const ChunkId& chunk) {
  lost_.erase(chunk);
  const auto ask = asks_.find(chunk);
  if (ask == asks_.end()) return;
  note_answer(ask->second);
  erase(ask);
}

void Fetcher::lacked(const ChunkId& chunk, NodeId peer) {
  const auto found = asks_.find(chunk);
  if (found == asks_.end()) return;
  Ask& ask = found->second;
  if (!ask.source || ask.source->node != peer) return;
  note_answer(ask);
  ask.lacking.push_back(peer);
  ask_again(chunk, ask);
}

void Fetcher::refill() {
  if (chunks_.usage().missing_chunks == 0 || (!cursor_ && clock_.now() < next_pass_)) return;
  while (has_room()) {
    const std::vector<ChunkId> next = chunks_.missing(cursor_, 1);
    next_pass_ = clock_.now() + tuning_.heartbeat;
    cursor_ = next.empty() ? std::nullopt : std::optional(next.front());
    if (!cursor_) return;
    add(*cursor_, Need::missing, kUsualChunkBytes);
  }
}

// Only answers to what was asked no later can have held it up. Requires: it is sent.
Instant Fetcher::awaited_since(const Ask& ask) const {
  const Supplier& supplier = suppliers_.at(ask.source.value_or(Source{}).node);
  return supplier.asked <= ask.sent ? std::max(ask.sent, supplier.answered) : ask.sent;
}

bool Fetcher::is_overdue(const Ask& ask, std::span<const Source> sources) const {
  if (!ask.source) return false;
  const auto source = std::ranges::find(sources, ask.source->node, &Source::node);
  if (source == sources.end()) return true;
  const Duration waited = clock_.now() - awaited_since(ask);
  if (ask.need == Need::urgent) return waited >= tuning_.silence;
  const bool is_busy = clock_.now() - source->stream_heard < tuning_.silence;
  return source->stream != ask.source->stream ||
         waited >= tuning_.silence * (is_busy ? kBusyPatience : 1);
}

std::optional<Fetcher::Source> Fetcher::choose(const Ask& ask, std::span<const Source> sources) {
  std::vector<Source> untried;
  std::ranges::copy_if(sources, std::back_inserter(untried), [&](const Source& source) {
    return std::ranges::count(ask.lacking, source.node) == 0;
  });
  if (untried.empty()) return std::nullopt;
  const auto cost = [&](const Source& source) {
    const Pipe& pipe = suppliers_[source.node].pipe;
    return std::tuple(source.tier, ask.need == Need::urgent ? 0 : pipe.load(), pipe.quickest());
  };
  std::ranges::stable_sort(untried, {}, cost);
  return untried[ask.timeouts % untried.size()];
}

void Fetcher::send(std::deque<ChunkId>& line, std::span<const Source> sources, Wants& wants) {
  const bool is_urgent = &line == &urgent_;
  for (; !line.empty() && (!is_urgent || urgent_flying_ < kMaxUrgentChunks); line.pop_front()) {
    const ChunkId& chunk = line.front();
    const auto found = asks_.find(chunk);
    if (found == asks_.end()) continue;
    Ask& ask = found->second;
    if (ask.source || (ask.need == Need::urgent) != is_urgent) continue;
    const bool is_here = chunks_.reach(chunk) < Reach::cut_off;
    const std::optional<Source> source = is_here ? std::nullopt : choose(ask, sources);
    if (!source) {
      if (lost_.size() > kMaxLostChunks) lost_.clear();
      if (!is_here && !sources.empty() && ask.need != Need::missing) lost_[chunk] = clock_.now();
      erase(found);
      continue;
    }
    ask.source = source;
    ask.sent = clock_.now();
    suppliers_[source->node].pipe.add(ask.bytes);
    Want& want = wants[{source->node, is_urgent}];
    want.chunks.push_back(chunk);
    if (is_urgent) {
      ++urgent_flying_;
    } else {
      want.stream = source->stream;
    }
  }
}

std::vector<std::pair<NodeId, Want>> Fetcher::plan(std::span<const Source> sources, bool room) {
  if (clock_.now() >= next_check_) {
    next_check_ = clock_.now() + tuning_.heartbeat / kChecksPerHeartbeat;
    for (auto& [chunk, ask] : asks_) {
      if (!is_overdue(ask, sources)) continue;
      if (std::ranges::count(sources, ask.source.value_or(Source{}).node, &Source::node) > 0)
        ++ask.timeouts;
      ask_again(chunk, ask);
    }
  }
  window_bytes_ = 0;
  const Tier best = sources.empty() ? Tier{} : std::ranges::min(sources, {}, &Source::tier).tier;
  for (const Source& source : sources) {
    if (room && source.tier == best) window_bytes_ += suppliers_[source.node].pipe.window_bytes();
  }
  window_bytes_ = std::min<std::uint64_t>(window_bytes_, tuning_.window_bytes);
  refill();

  // With no source, these forget what waits.
  Wants wants;
  send(urgent_, sources, wants);
  send(bulk_, room ? sources : sources.first(0), wants);
  std::vector<std::pair<NodeId, Want>> plan;
  plan.reserve(wants.size());
  for (auto& [to, want] : wants) plan.emplace_back(to.first, std::move(want));
  return plan;
}

}  // namespace patchfs
