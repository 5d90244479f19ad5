#include "node/ages.h"

namespace patchfs {
namespace {

constexpr Duration kSaveInterval = std::chrono::minutes(5);  // A stop forgets no more than this.

}  // namespace

// The row holds each stamp, and the nanoseconds that had passed when it was saved.
Ages::Ages(Buffer& rows, Bytes key, int steps, const Clock& clock)
    : rows_(rows), key_(std::move(key)), steps_(steps), clock_(clock), saved_(clock.now()) {
  ByteView saved = rows.get(Table::meta, key_).value_or("");
  while (saved.size() >= Stamp::kBytes + sizeof(std::uint64_t)) {
    Stamp stamp;
    std::uint64_t passed_ns = 0;
    take(saved, stamp);
    take(saved, passed_ns);
    ages_.emplace_back(stamp, saved_ - Duration(passed_ns));
  }
}

void Ages::save() {
  saved_ = clock_.now();
  Bytes row;
  for (const auto& [stamp, since] : ages_)
    put(row, make_key(stamp, static_cast<std::uint64_t>((saved_ - since).count())));
  rows_.put(Table::meta, key_, std::move(row));
}

const Stamp& Ages::advance(const Stamp& reached, Duration span) {
  const Instant now = clock_.now();
  const Duration step = span / steps_;
  if (ages_.empty() ? reached > aged_
                    : reached > ages_.back().first && now - ages_.back().second >= step)
    ages_.emplace_back(reached, now);
  for (; !ages_.empty() && now - ages_.front().second >= span; ages_.pop_front())
    aged_ = std::max(aged_, ages_.front().first);
  if (!ages_.empty() && now - saved_ >= std::min(step, kSaveInterval)) save();
  return aged_;
}

}  // namespace patchfs
