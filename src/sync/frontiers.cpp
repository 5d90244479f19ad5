#include "sync/frontiers.h"

#include <algorithm>

namespace patchfs {
namespace {

constexpr ByteView kRowPrefix = "promise ";
// Then an incarnation of this node. The value is the serial of its last promise.
constexpr ByteView kIncarnationPrefix = "incarnation ";
constexpr std::size_t kMaxWaiting = 64;

Bytes signed_text(ByteView promise) { return make_key(ByteView("patchfs promise"), promise); }

}  // namespace

Frontiers::Frontiers(Buffer& rows, const Logs& logs, const Queue& queue, const Identity& identity)
    : rows_(rows), logs_(logs), queue_(queue), identity_(identity) {
  rows_.scan(Table::meta, kRowPrefix, end_of_prefix(kRowPrefix), [&](Row row) {
    const auto wire = decode_stored<SignedPromise>(row.value);
    const auto promise = decode_stored<Promise>(wire.promise);
    promises_[wire.node] = {.latest = {promise, wire}, .waiting = {promise}};
    return true;
  });
}

const Frontiers::Latest& Frontiers::latest(NodeId node) const {
  static const Latest kNone;
  const auto found = promises_.find(node);
  return found == promises_.end() ? kNone : found->second.latest;
}

void Frontiers::keep(const SignedPromise& wire, const Promise& promise) {
  Promises& promises = promises_[wire.node];
  promises.latest = {promise, wire};
  if (promises.waiting.size() == kMaxWaiting) promises.waiting.pop_back();
  promises.waiting.push_back(promise);
  rows_.put(Table::meta, make_key(kRowPrefix, wire.node), encode(wire));
}

Result<void> Frontiers::accept(const SignedPromise& promise) {
  const Log* log = logs_.find(promise.node);
  if (log == nullptr || promise.node == logs_.self()) return {};
  const std::optional<Promise> content = decode<Promise>(promise.promise);
  if (content && content->serial <= latest(promise.node).promise.serial) return {};
  if (!content ||
      !is_signed_by(log->member.signing_key, signed_text(promise.promise), promise.signature)) {
    return fail(std::errc::bad_message, "it sent a promise with a wrong signature");
  }
  if (content->position < latest(promise.node).promise.position) {
    return fail(std::errc::bad_message, "the log of {} has gone backwards\n{}", log->member.name,
                kBranchRemedy);
  }
  keep(promise, *content);
  return {};
}

bool Frontiers::has_forgotten(const SignedPromise& promise) const {
  const std::optional<Promise> content = decode<Promise>(promise.promise);
  if (!content) return false;
  const auto last = rows_.get(Table::meta, make_key(kIncarnationPrefix, content->incarnation));
  return (!last || content->serial > key_part<std::uint64_t>(*last)) &&
         is_signed_by(identity_.signing_key(), signed_text(promise.promise), promise.signature);
}

Promise Frontiers::current(bool whole) const {
  const Promise& last = latest(logs_.self()).promise;
  Marks receipts;
  for (const auto& [node, theirs] : promises_) {
    const Mark awaited{node, theirs.latest.promise.awaited};
    const Log* log = awaited.number == 0 || node == logs_.self() ? nullptr : logs_.find(node);
    if (log == nullptr || log->removal) continue;
    const bool is_due = whole && log->shown >= awaited.number;
    const auto given = std::ranges::find(last.receipts, node, &Mark::node);
    if (is_due || given != last.receipts.end()) receipts.push_back(is_due ? awaited : *given);
  }
  return {last.serial,
          logs_.own().held,
          queue_.state().highest,
          queue_.state().record.settled,
          whole,
          queue_.incarnation(),
          awaited_,
          std::move(receipts),
          cramped_};
}

bool Frontiers::has_news(bool whole) const {
  return current(whole) != latest(logs_.self()).promise;
}

void Frontiers::promise(bool whole) {
  Promise next = current(whole);
  ++next.serial;
  const Bytes bytes = encode(next);
  keep({logs_.self(), bytes, identity_.sign(signed_text(bytes))}, next);
  rows_.put(Table::meta, make_key(kIncarnationPrefix, next.incarnation), make_key(next.serial));
}

Stamp Frontiers::bound(NodeId node) const {
  if (node == logs_.self()) return queue_.state().highest;
  const Log& log = logs_.all().at(node);
  if (log.is_over()) return kEndOfTime;
  const auto promises = promises_.find(node);
  if (promises == promises_.end()) return log.floor;
  Stamp bound = std::max(log.floor, promises->second.retired.highest);
  for (const Promise& promise : promises->second.waiting) {
    if (promise.position <= log.shown) bound = std::max(bound, promise.highest);
  }
  return bound;
}

Stamp Frontiers::settled() const {
  Stamp settled = kEndOfTime;
  for (const auto& [node, log] : logs_.all()) {
    settled = std::min(settled, bound(node));
    if (settled <= queue_.state().record.settled)
      break;  // No more can retire, whatever the rest say.
  }
  return settled;
}

std::optional<NodeId> Frontiers::laggard() const {
  for (const auto& [node, log] : logs_.all()) {
    const bool goes_on = std::max(log.held, latest(node).promise.position) > log.shown;
    if ((goes_on || log.removal) && bound(node) <= queue_.state().record.settled) return node;
  }
  return std::nullopt;
}

void Frontiers::advance() {
  const Stamp& settled = queue_.state().record.settled;
  Stamp horizon = settled;
  for (const auto& [node, log] : logs_.all()) {
    if (log.is_past()) continue;
    Promises& promises = promises_[node];
    auto& waiting = promises.waiting;
    while (!waiting.empty() && waiting.front().position <= log.retired) {
      promises.retired = waiting.front();
      waiting.erase(waiting.begin());
    }
    horizon = std::min(horizon, promises.retired.settled);
  }
  horizon_ = std::max(horizon_, horizon);
  while (horizon_ >= next_collectable_at_ && collectable_ < horizon_) {
    collectable_ = std::exchange(next_collectable_, horizon_);
    next_collectable_at_ = settled;
  }
}

}  // namespace patchfs
