// How much of each segment is live. All of it is in memory: a few words a segment.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <utility>

#include "chunks/chunk_rows.h"
#include "store/buffer.h"

namespace patchfs {

class SegmentLedger {
 public:
  struct Account {
    SegmentFill fill;
    std::uint64_t forgotten_bytes = 0;
    bool is_condemned = false;  // Not stored.

    [[nodiscard]] std::uint64_t live_bytes() const { return fill.placed_bytes - forgotten_bytes; }
    [[nodiscard]] std::uint64_t dead_bytes() const {
      return fill.size_bytes - kSegmentHeaderBytes - live_bytes();
    }
    [[nodiscard]] bool is_wasteful() const { return is_condemned || dead_bytes() >= live_bytes(); }
  };

  explicit SegmentLedger(Buffer& rows);

  [[nodiscard]] bool contains(SegmentId segment) const { return accounts_.contains(segment); }
  [[nodiscard]] std::size_t count() const { return accounts_.size(); }
  [[nodiscard]] const Account& account(SegmentId segment) const;
  [[nodiscard]] std::optional<SegmentId> newest() const;
  [[nodiscard]] std::uint64_t stored_bytes() const { return stored_bytes_; }
  [[nodiscard]] std::uint64_t dead_bytes() const { return dead_bytes_; }

  // What compacting the wasteful segments will give back.
  [[nodiscard]] std::uint64_t doomed_bytes() const { return doomed_bytes_; }
  [[nodiscard]] std::optional<SegmentId> first_after(SegmentId segment) const;

  // Those that are condemned or at least half dead, each after its live bytes: the cheapest first.
  using Ranking = std::set<std::pair<std::uint64_t, SegmentId>>;
  [[nodiscard]] const Ranking& wasteful() const { return wasteful_; }
  void condemn(SegmentId segment);

  // Takes note of a row that a commit wrote.
  void note_fill(SegmentId segment, SegmentFill fill);

  // These write rows.
  void forget_bytes(SegmentId segment, std::uint64_t bytes);
  void count_dead_tail(SegmentId segment, std::uint64_t size_bytes);
  void erase(SegmentId segment);

 private:
  void insert(SegmentId segment, const Account& account);
  Account extract(SegmentId segment);  // An empty account if there is none.

  Buffer& rows_;
  std::map<SegmentId, Account> accounts_;
  Ranking wasteful_;
  std::uint64_t doomed_bytes_ = 0;
  std::uint64_t stored_bytes_ = 0;
  std::uint64_t dead_bytes_ = 0;
};

}  // namespace patchfs
