#include "sync/feed.h"

#include "sync/record_copy.h"

namespace patchfs {
namespace {

ChunkId pop(std::deque<ChunkId>& chunks) {
  const ChunkId first = chunks.front();
  chunks.pop_front();
  return first;
}

}  // namespace

std::uint64_t Standing::shown_of(NodeId node) const {
  const auto log = shown.find(node);
  return log == shown.end() ? 0 : log->second;
}

void Feed::want(const std::vector<ChunkId>& chunks) {
  if (wanted_.size() + chunks.size() > kMaxWantedChunks) return;
  wanted_.insert(wanted_.end(), chunks.begin(), chunks.end());
}

std::optional<Item> Feed::next(const Stock& stock, const Report& report) {
  if (!wanted_.empty()) return answer_for<Item>(pop(wanted_), stock.chunks);
  if (copy_after_) return next_record_part(stock);
  if (!batch_) take_batch(stock, report);
  if (!batch_) return std::nullopt;
  if (!batch_chunks_.empty() && !report.full && !stock.logs.find(peer_)->member.cache)
    return answer_for<Item>(pop(batch_chunks_), stock.chunks);
  batch_chunks_.clear();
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
      std::ranges::copy(decode_stored<Patch>(patch).chunks, std::back_inserter(batch_chunks_));
    }
    batch_ = {batch->node, batch->first, batch->previous, batch->signature,
              compress_strings(std::move(batch->patches))};
    return;
  }
}

}  // namespace patchfs
