// The tree as it was.
#pragma once

#include "queue/queue.h"

namespace patchfs {

// A *moment* is the state before some stamp. The queue holds every moment that is not settled, and
// the archive some of the others.
bool is_readable(const Queue& queue, const Stamp& moment);

// The latest that is kept, of those with no change later than `time`. Stamps tell the time.
std::optional<Stamp> moment_at(const Queue& queue, Time time);
Stamp present_moment(const Queue& queue);
// The first that is kept, of those that have this patch.
Stamp moment_after(const Queue& queue, const Stamp& stamp);

Time time_of(const Stamp& stamp);

// Only what a walk from the root reads is as it was: of other rows it may give any value.
// Requires, at each read: is_readable(moment).
class Past final : public View {
 public:
  Past(const Queue& queue, const Stamp& moment) : queue_(&queue), moment_(moment) {}

  [[nodiscard]] const Stamp& moment() const { return moment_; }
  [[nodiscard]] std::optional<ByteView> get(ByteView key) const override;
  void scan(ByteView from, ByteView until, absl::FunctionRef<bool(Row)> visit) const override;

  // The patches from this moment on that are known to have written the key, in order.
  [[nodiscard]] std::vector<Stamp> changes_to(ByteView key) const;

  // If that file's bytes have yielded to a short disk, the earlier moment that was kept instead.
  [[nodiscard]] std::optional<Stamp> gap_for(const Inode& inode) const;
  // The file that a live link names; or if its bytes have yielded, what had the name before.
  struct Relic;
  [[nodiscard]] std::optional<Relic> intact(const Link& link) const;

 private:
  [[nodiscard]] const Rows& rows() const { return queue_->archive().rows(); }
  [[nodiscard]] const Stamp& settled() const { return queue_->state().record.settled; }

  const Queue* queue_;
  Stamp moment_;
};

struct Past::Relic {
  Past tree;
  Id id;
  Inode inode;
};

}  // namespace patchfs
