// What of an object store is on the local disk too, and what of that goes next.
#pragma once

#include <condition_variable>
#include <deque>
#include <list>
#include <map>
#include <mutex>

#include "bucket/depository.h"
#include "core/clock.h"

namespace patchfs {

// It holds the local copies of uploaded segments, and ranges that were fetched, each in a file. The
// oldest goes first, but one that was read more than once gets another round. Safe to use from any
// thread.
class Shelf {
 public:
  using Range = Depot::Range;

  explicit Shelf(const Depository& depository) : depository_(depository) {}

  void set_size(std::uint64_t bytes);
  void set_unsent(std::uint64_t bytes);  // They count towards the size, and cannot go.
  void add_copy(SegmentId segment, std::uint64_t bytes);
  [[nodiscard]] std::vector<SegmentId> copies() const;
  void forget(SegmentId segment);  // Its local copy is the caller's to remove.
  void forget_fetched();
  void trim();

  // Nothing unless a range that holds it has been queued. One that has failed counts as here for a
  // moment, and reads as its error.
  [[nodiscard]] std::optional<Reach> reach(const Range& range);
  [[nodiscard]] std::optional<Result<Bytes>> read(const Range& range);
  bool discard(const Range& range);  // False if no range holds it.
  void note_copy_read(const Range& range);

  // It joins those that lie together. Requires: they are in order.
  void queue(const std::vector<Range>& ranges, bool is_urgent);
  // These are for the threads that fetch. `finish` drops a range that fails with network_down.
  std::optional<Range> await_queued(const std::stop_token& stop);
  [[nodiscard]] std::filesystem::path file_of(const Range& range) const;
  void finish(const Range& range, const Result<void>& outcome);

  void describe(Depot::Outlook& outlook) const;

 private:
  // Of a whole segment, the offset is kWhole.
  using Key = std::pair<SegmentId, std::uint64_t>;
  static constexpr std::uint64_t kWhole = UINT64_MAX;
  struct Item {
    std::uint64_t length = 0;
    std::uint64_t read_bytes = 0;
    std::optional<std::list<Key>::iterator> turn;  // Once it is here, or has failed.
    std::optional<std::pair<Error, Instant>> failure;
  };
  using Items = std::map<Key, Item>;

  Items::iterator find(const Range& range);
  std::filesystem::path erase(Items::iterator item);  // Returns the file to remove.
  void remove_ranges(const Key& from, const Key& until);

  const Depository& depository_;
  mutable std::mutex mutex_;
  std::condition_variable_any queued_;
  Items items_;
  std::list<Key> turns_;
  std::deque<Range> queue_;
  std::uint64_t size_bytes_ = 0;
  std::uint64_t budget_bytes_ = 0;  // Less, if the disk is short.
  std::uint64_t unsent_bytes_ = 0;
  std::uint64_t copy_bytes_ = 0;
  std::uint64_t fetched_bytes_ = 0;  // With those that are coming.
  std::uint64_t coming_bytes_ = 0;
};

}  // namespace patchfs
