#include "sync/feed.h"

#include "sync/fetcher.h"
#include "sync/record_copy.h"

namespace patchfs {

std::optional<Item> Feed::Line::take(ChunkStore& store) {
  if (Depot* depot = store.depot()) {
    const std::size_t ahead =
        std::min(chunks.size(), depot->outlook().lead_bytes / kUsualChunkBytes);
    // In large steps, so that it is asked for long ranges.
    const std::size_t goal = summoned > ahead / 2 ? summoned : ahead;
    for (; summoned < goal && depot->outlook().room_bytes > 0; ++summoned)
      store.summon(chunks[summoned]);
  }
  if (store.summon(chunks.front())) return std::nullopt;
  const ChunkId first = chunks.front();
  chunks.pop_front();
  summoned -= std::min<std::size_t>(summoned, 1);
  return answer_for<Item>(first, store);
}

std::uint64_t Standing::shown_of(NodeId node) const {
  const auto log = shown.find(node);
  return log == shown.end() ? 0 : log->second;
}

void Feed::want(const std::vector<ChunkId>& chunks) {
  if (wanted_.chunks.size() + chunks.size() > kMaxWantedChunks) return;
  wanted_.chunks.insert(wanted_.chunks.end(), chunks.begin(), chunks.end());
}

std::optional<Item> Feed::next(const Stock& stock, const Report& report) {
  if (!wanted_.chunks.empty()) return wanted_.take(stock.chunks);
  if (copy_after_) return next_record_part(stock);
  if (!batch_) take_batch(stock, report);
  if (!batch_) return std::nullopt;
  if (!batch_chunks_.chunks.empty() && !report.full && !stock.logs.find(peer_)->member.cache)
    return batch_chunks_.take(stock.chunks);
  batch_chunks_ = {};
  return Item{*std::exchange(batch_, std::nullopt)};
}

Item Feed::next_record_part(const Stock& stock) {
  auto [part, last] = patchfs::next_record_part(stock.rows, *copy_after_, stock.tuning.copy_bytes);
  if (last) {
    copy_after_.reset();
    part.end = {stock.queue.state().record, stock.queue.state().highest,
                stock.logs.after_record(peer_)};
  }
  return {std::move(part)};
}

void Feed::take_batch(const Stock& stock, const Report& report) {
  for (std::size_t tried = 0; tried < report.logs.size(); ++tried) {
    if (++turn_ >= report.logs.size()) turn_ = 0;
    const LogReport& theirs = report.logs[turn_];
    const std::uint64_t shown = theirs.wanted ? stock.standing.shown_of(theirs.node) : 0;
    if (theirs.held >= shown) continue;
    std::uint64_t& sent = sent_[theirs.node];
    sent = std::max(sent, theirs.held);
    if (sent >= shown || sent < stock.logs.all().at(theirs.node).dropped) continue;
    std::optional<Batch> batch = stock.logs.batch(theirs.node, sent + 1);
    if (!batch) continue;
    sent = batch->last();
    for (const Bytes& patch : batch->patches) {
      std::ranges::copy(decode_stored<Patch>(patch).chunks,
                        std::back_inserter(batch_chunks_.chunks));
    }
    batch_ = {batch->node, batch->first, batch->previous, batch->signature,
              compress_strings(std::move(batch->patches))};
    return;
  }
}

}  // namespace patchfs
